"""Files of real events."""

from pathlib import Path

import zstandard


def read_events(path: Path) -> list[bytes]:
    """The lines of a zstd file, split on `\\n` alone: engines write raw U+2028 inside strings."""
    return bytes(zstandard.open(path).read()).rstrip(b"\n").split(b"\n")
