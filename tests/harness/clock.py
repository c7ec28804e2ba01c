"""A program with a wrong clock."""

import subprocess


def clock_ahead(days: int) -> dict[str, str]:
    """Variables for libfaketime. Its own command would stand between a test and the program's process."""
    command = ["faketime", "-m", "-f", "+0", "printenv", "LD_PRELOAD"]
    library = subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()
    return {"LD_PRELOAD": library, "FAKETIME": f"+{days}d", "FAKETIME_DONT_FAKE_MONOTONIC": "1"}
