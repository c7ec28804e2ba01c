"""What a process costs: user and system time of all its threads, and its peak memory."""

import os
import re
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Measure:
    events: int
    cpu_seconds: float
    wall_seconds: float
    peak_mib: float
    median_ms: float | None = None
    p99_ms: float | None = None
    # In Kafka for the agent, in Parquet for the sink.
    bytes_out: int | None = None


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def watch_to_end(process: subprocess.Popen[bytes]) -> tuple[float, float]:
    """Its CPU seconds and peak MiB. The kernel's own peak would include the Python that forked it."""
    peak = 0.0
    while found := re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
        peak = int(found[0]) / 1024
        time.sleep(0.02)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode == 0, f"{process.args!r} failed"
    return usage.ru_utime + usage.ru_stime, peak
