"""HTTP in, until Kafka holds every acknowledged event."""

import json
import os
import statistics
import subprocess
import time
from pathlib import Path
from typing import Any

from harness import Pipeline, Program
from servicelib import free_port
from servicelib.packages import Conda
from servicelib.support import HOST
from servicelib.workspace import BINARIES

from .loads import Load
from .usage import Measure, cpu_seconds

WRK = Conda("wrk", ("wrk=4.2.0",))


def _post(program: Program, load: Load, events: Path, seconds: int) -> Any:
    url = f"http://{program.address}/event/{load.event_type}?account_id=1234&user_id=42"
    options = [
        "--threads",
        "1",
        "--connections",
        str(load.connections),
        "--duration",
        str(seconds),
        "--timeout",
        "30",
    ]
    script = Path(__file__).with_name("requests.lua")
    command = [
        str(WRK.path / "bin/wrk"),
        *options,
        "--script",
        str(script),
        url,
        "--",
        str(events),
        str(load.per_request),
    ]
    summary = json.loads(subprocess.run(command, capture_output=True, check=True).stdout.splitlines()[-1])
    assert summary["failed"] == 0, f"{summary['failed']} requests failed\n{program.log}"
    return summary


def measure_agent(pipeline: Pipeline, load: Load, events: Path, seconds: int, *flags: str) -> Measure:
    agent = pipeline.agent(*flags)
    agent.wait_until_shipped()
    before = cpu_seconds(agent.pid)
    summary = _post(agent, load, events, seconds)
    posted = time.monotonic()
    agent.wait_until_shipped()
    accepted = int(agent.metric("metricsd_accepted_events_total"))
    wall = summary["seconds"] + time.monotonic() - posted
    cost = cpu_seconds(agent.pid) - before
    measure = Measure(accepted, cost, wall, agent.peak_memory_mib(), summary["median_ms"], summary["p99_ms"])
    assert agent.stop() == 0
    assert pipeline.topic.size() >= accepted >= summary["requests"] * load.per_request
    return measure


def measure_axum(folder: Path, load: Load, events: Path, seconds: int) -> Measure:
    address = f"{HOST}:{free_port()}"
    with Program(folder / "axum", [BINARIES / "floors", "http", address], address, None) as server:
        summary = _post(server, load, events, seconds)
        count, cost, peak = (
            summary["requests"] * load.per_request,
            cpu_seconds(server.pid),
            server.peak_memory_mib(),
        )
    return Measure(count, cost, summary["seconds"], peak, summary["median_ms"], summary["p99_ms"])


def measure_sync(folder: Path, writes: int = 2000) -> Measure:
    """An append of one small event and its `fdatasync`, on the spool's disk."""
    times, began = [], time.process_time()
    with (folder / "sync").open("wb", buffering=0) as file:
        for _ in range(writes):
            start = time.perf_counter()
            file.write(bytes(450))
            os.fdatasync(file.fileno())
            times.append(time.perf_counter() - start)
    hundredths = statistics.quantiles(times, n=100)
    return Measure(
        writes, time.process_time() - began, sum(times), 0, hundredths[49] * 1000, hundredths[98] * 1000
    )
