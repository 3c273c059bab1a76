"""Names for the array types that kernels take."""

from typing import TYPE_CHECKING, TypeAlias

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray

Ints: TypeAlias = "NDArray[np.int64]"
Floats: TypeAlias = "NDArray[np.float64]"
Flags: TypeAlias = "NDArray[np.bool_]"
Bytes: TypeAlias = "NDArray[np.uint8]"
SmallInts: TypeAlias = "NDArray[np.int32]"
States: TypeAlias = "NDArray[np.int32]"  # a state for each variable, or -1


def starts_of(lengths: "Ints | Flags | list[int]") -> Ints:
    """Where each of several runs begins when they are laid end to end, and where the last ends."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, dtype=np.int64, out=starts[1:])
    return starts


def spans_of(starts: Ints, lengths: Ints) -> Ints:
    """The indices of several runs, end to end."""
    return np.repeat(starts - starts_of(lengths)[:-1], lengths) + np.arange(lengths.sum())
