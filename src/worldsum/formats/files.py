"""Reading files, and writing them so that a failure leaves the old one whole."""

from __future__ import annotations

import io
import os
import stat
import sys
import warnings
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from typing import IO, TYPE_CHECKING, Any

from worldsum.errors import Error, TooLarge
from worldsum.logic.syntax import Source

if TYPE_CHECKING:
    from worldsum.models.model import Path

MOST_BYTES = 1_000_000_000
_GZIP_LEVEL = 6  # gzip's own default; Python's is several times slower, for a file a few percent smaller


def note(message: str) -> None:
    """Report a change that a format forces, as a warning at the user's own line."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("worldsum."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


def extension_of(path: object) -> str:
    """The extension in lower case, looking past a final .gz."""
    if not isinstance(path, str | os.PathLike) or "\0" in os.fsdecode(path):
        raise Error(f"a file's path is needed, not {path!r}")
    return os.path.splitext(os.fspath(path).lower().removesuffix(".gz"))[1]


def is_gzipped(path: Path) -> bool:
    return os.fspath(path).lower().endswith(".gz")


def through_gzip(file: IO[bytes], path: Path, mode: str) -> AbstractContextManager[Any]:
    """The open file, to be read or written as its name says."""
    if not is_gzipped(path):
        return nullcontext(file)
    import gzip

    return gzip.GzipFile(path, mode, _GZIP_LEVEL, file)


def read_bytes(path: Path) -> bytearray:
    name, data = os.fspath(path), bytearray()
    try:
        with open(name, "rb", buffering=0) as raw, through_gzip(raw, name, "rb") as file:
            while piece := file.read(2**16):
                data += piece
                if len(data) > MOST_BYTES:
                    raise TooLarge(f"{name} holds more than {MOST_BYTES:,} bytes, which is the limit")
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise Error(f"cannot read {name}: {getattr(error, 'strerror', None) or error}") from None
    return data


def read_text(path: Path) -> Source:
    return decoded(read_bytes(path), os.fspath(path))


def decoded(data: bytearray, name: str, errors: str = "strict") -> Source:
    try:
        text = data.decode(errors=errors).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line, byte = data.count(b"\n", 0, error.start) + 1, data[error.start]
        message = f"this is not UTF-8 text (it has the byte {byte:#04x}); save it as UTF-8"
        raise Error(f"{name}, line {line}: {message}") from None
    return Source(text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text, name)


@contextmanager
def write_bytes(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only if all goes well."""
    with _replacing(path) as (file, finish):
        yield file
        finish()


@contextmanager
def write_text(path: Path) -> Iterator[IO[str]]:
    with write_bytes(path) as raw, through_gzip(raw, path, "wb") as file:
        text = io.TextIOWrapper(file, "utf-8", newline="\n")
        try:
            yield text
        finally:
            text.detach()


def write_all(texts: Mapping[Path, str]) -> None:
    """No file is replaced until every one is written in full."""
    with ExitStack() as replacements:
        for path, text in texts.items():
            raw, finish = replacements.enter_context(_replacing(path))
            with through_gzip(raw, path, "wb") as file:
                file.write(text.encode())
            finish()


@contextmanager
def _replacing(path: Path) -> Iterator[tuple[IO[bytes], Callable[[], None]]]:
    """A draft beside `path`, and what to call once it is written. It is renamed if all goes well, or else removed."""
    name = os.fspath(path)
    try:
        old_mode = os.stat(name).st_mode if os.access(name, os.F_OK) else 0
        if old_mode and not stat.S_ISREG(old_mode):  # a pipe or a device cannot be replaced
            with open(name, "wb") as file:
                yield file, file.flush
            return
        if old_mode and not os.access(name, os.W_OK):
            raise PermissionError("the file is read-only")
        target = os.path.realpath(name) if os.path.islink(name) else name
        draft = os.path.join(os.path.dirname(target), f".{os.urandom(8).hex()}.part")
        try:
            with open(draft, "xb", buffering=io.DEFAULT_BUFFER_SIZE) as file:
                if old_mode:
                    os.chmod(draft, old_mode)
                yield file, partial(_finish, file, replaces=bool(old_mode))
            os.replace(draft, target)
        except BaseException:
            with suppress(OSError):
                os.remove(draft)
            raise
    except OSError as error:
        raise Error(f"cannot write {name}: {error.strerror or error}") from None
    except UnicodeEncodeError as error:
        raise Error(f"cannot write {name}: {error.object[error.start]!r} is not a character") from None


def _finish(draft: IO[bytes], replaces: bool) -> None:
    draft.flush()
    if replaces:  # or a power cut could lose the old file before the new one is on the disk
        os.fsync(draft.fileno())
    draft.close()
