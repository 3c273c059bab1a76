"""DuckDB, embedded."""

from __future__ import annotations

from typing import Any


def connect(memory: int | None = None) -> Any:
    """A database in memory. With one thread, rows come back in the same order every time."""
    import duckdb

    # By default DuckDB would download extensions, and spill into the working folder.
    settings: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "temp_directory": "",
        "threads": 1,
    }
    connection = duckdb.connect(config=settings | ({"memory_limit": f"{memory}B"} if memory else {}))
    connection.execute("SET enable_progress_bar = false")
    return connection
