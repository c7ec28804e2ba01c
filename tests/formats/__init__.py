"""Sets of files that releases have written and that every later one must read, and the code that makes one.

A set has those of `spool/`, `records/` and `lake/` whose format was new in it. Its `expected.json` says what went
into them.
"""

from pathlib import Path

FORMAT_1 = Path(__file__).parent / "v1"
# However old a set is, its idempotency keys are still within this window.
FOR_EVER = ("--repeat-window", "200y")


def sets_with(part: str) -> list[Path]:
    """Oldest first."""
    return sorted(path.parent for path in Path(__file__).parent.glob(f"v*/{part}"))
