"""Split plans: from the log of a million files, and from the footers of real ones. See docs/splits.md."""

import argparse
import contextlib
import io
import json
import os
import random
import re
import statistics
import subprocess
import time
import uuid
from collections.abc import Callable, Iterable
from datetime import date, datetime, timedelta
from pathlib import Path

from harness import Lake, Local, Server
from servicelib import Minio
from servicelib.workspace import BINARIES

from .cost import cpu_seconds

WORKERS = ",".join(f"worker-{number}" for number in range(10))
DAY_SECONDS = 86400
# Wall and CPU seconds.
Cost = tuple[float, float]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--hours", type=int, default=100_000, help="partitions, of ten files each")
    parser.add_argument("--repeat", type=int, default=200, help="how often each quick plan is timed")


def _report(what: str, costs: Iterable[Cost]) -> Cost:
    walls, cpus = zip(*costs, strict=True)
    wall, cpu = statistics.median(walls), statistics.median(cpus)
    p95 = sorted(walls)[len(walls) * 95 // 100]
    print(f"{what:<58}{wall * 1e3:>10.2f}{p95 * 1e3:>10.2f}{cpu * 1e3:>10.2f}{len(walls):>6}", flush=True)
    return wall, cpu


class _Client:
    """Times plans on one connection, to the last byte of the reply."""

    def __init__(self, server: Server) -> None:
        self.server, self.connection = server, server.connection()

    def plan(self, target: str, files: int) -> Cost:
        cpu, began = cpu_seconds(self.server.pid), time.perf_counter()
        self.connection.request("GET", f"/api/splits/{target}&workers={WORKERS}")
        body = self.connection.getresponse().read()
        cost = time.perf_counter() - began, cpu_seconds(self.server.pid) - cpu
        assert f'"files":{files},'.encode() in body[:200], body[:200]
        return cost

    def resident_bytes(self) -> int:
        return (
            int(re.findall(r"VmRSS:\s+(\d+)", Path(f"/proc/{self.server.pid}/status").read_text())[0]) << 10
        )


def _serving(folder: Path, lake: Lake, measure: Callable[[_Client], None]) -> None:
    server = Server(folder / "serve", "--lake", lake.location, "--read-only", env=lake.env).start()
    try:
        measure(_Client(server))
    finally:
        server.kill()


def _command(lake: Lake, *arguments: str) -> Cost:
    command = [str(BINARIES / "streamx"), "splits", *arguments, "--lake", lake.location, "--json"]
    began = time.perf_counter()
    process = subprocess.Popen([*command, "--workers", WORKERS], env=lake.env, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = status
    assert status == 0, f"{command} failed"
    return time.perf_counter() - began, usage.ru_utime + usage.ru_stime


def _commit(log: Path, number: int, day: date) -> None:
    """Adds a file to the day, as another process would. See docs/formats.md."""
    start = (day - date(1970, 1, 1)).days * DAY_SECONDS * 1000
    name = f"{number:012}-{uuid.uuid4().hex}"
    file = {"name": name, "hour": start // 3_600_000, "rows": 1, "bytes": 1 << 20, "crc32": 0, "micros": True}
    files = [file | {"oldest_event": start, "newest_event": start}]
    actions = [
        {"add_files": {"table": "events", "created": 1, "files": files}},
        {"published": {"names": [name]}},
    ]
    last = json.loads((log / f"{number - 1:020}.json").read_text())
    entry = last | {"token": uuid.uuid4().hex, "previous": last["token"], "actions": actions}
    (log / "next").write_text(json.dumps(entry, separators=(",", ":")))
    (log / "next").rename(log / f"{number:020}.json")
    folder = os.open(log, os.O_RDONLY)
    os.fsync(folder)
    os.close(folder)


def _assignments(server: Server, days: list[date], hours: int) -> None:
    """What an eleventh worker moves, and how even ten are, in plans of the days' first hours."""
    moved, moved_bytes, fullest = [], [], []
    for day in days:
        start = datetime.fromisoformat(f"{day}T00")
        target = (
            f"/api/splits/events?from={day}&to={start + timedelta(hours=hours):%Y-%m-%dT%H}&workers={WORKERS}"
        )
        ten, eleven = (server.request("GET", target + more).json for more in ("", ",worker-10"))
        pairs = zip(ten["splits"], eleven["splits"], strict=True)
        lengths = [old["length"] for old, new in pairs if old["worker"] != new["worker"]]
        moved.append(len(lengths) / len(ten["splits"]))
        moved_bytes.append(sum(lengths) / ten["bytes"])
        fullest.append(max(worker["bytes"] for worker in ten["workers"]) * 10 / ten["bytes"])
    print(
        f"{hours * 10} splits: an eleventh worker moves {statistics.mean(moved):.1%} of them and "
        f"{statistics.mean(moved_bytes):.1%} of the bytes; at most {max(moved):.1%}, and 15% or more in "
        f"{sum(share >= 0.15 for share in moved)} of {len(days)} plans. "
        f"The fullest of ten has at most {max(fullest):.2f} of the mean"
    )


def _many_partitions(folder: Path, hours: int, repeat: int) -> None:
    lake, log, files = Lake(folder / "lake"), folder / "lake/_streamx/log", hours * 10
    subprocess.run([BINARIES / "sim", "partitions", lake.folder, f"--hours={hours}"], check=True)
    os.sync()
    last = date.fromisoformat(lake.report("tables", "events")["newest_event"][:10])
    days = [last - timedelta(days=back) for back in random.Random(1).sample(range(hours // 24), repeat)]
    # Every day is loaded for it, and no file passes.
    load_all = "events?where=hour%3C12&where=hour%3E12"

    def measure(client: _Client) -> None:
        empty = client.resident_bytes()
        _report(
            "One day, 240 files: its first plan", [client.plan(f"events?where=dt={day}", 240) for day in days]
        )
        client.plan(load_all, 0)
        held, size = (client.server.metric(f"streamx_catalog_{name}") for name in ("files", "bytes"))
        assert held == files
        resident = client.resident_bytes()
        ranges = [f"events?from={day}&to={day + timedelta(days=1)}" for day in days]
        _report("One day", [client.plan(target, 240) for target in ranges])
        for span in (6, 12, 24, 72):
            _assignments(client.server, [day for day in days if (last - day).days > 2], span)
        costs = []
        length = int(max(log.iterdir()).stem) + 1
        for number, (day, target) in enumerate(zip(days, ranges, strict=True), length):
            _commit(log, number, day)
            costs.append(client.plan(target, 241))
        delta = _report("One day, just after a commit to it", costs)
        wall, cpu = (whole / part for whole, part in zip(reload, delta, strict=True))
        print(f"  a reload takes {wall:,.0f} times as long, and {cpu:,.0f} times the CPU")
        _report(f"All {files:,} files", [client.plan("events?", files + repeat)])
        print(
            f"Bytes a file: {size / files:.1f} by the metric, {(resident - empty) / files:.1f} by the growth"
        )
        print(f"  of the server's resident memory, from {empty >> 20} to {resident >> 20} MiB")

    def reloaded() -> Cost:
        return _command(lake, "events", "--where=hour<12", "--where=hour>12")

    _report("The command, one day", [_command(lake, "events", f"--where=dt={day}") for day in days[:10]])
    reload = _report("A reload: open the lake and load every day", [reloaded() for _ in range(3)])
    _serving(folder, lake, measure)


def _footers(folder: Path, place: str, lake: Lake) -> None:
    """A day of 240 files, each of 200 columns."""
    noise = random.Random(1)
    rows = [json.dumps({f"field_{n}": noise.random() for n in range(192)}).encode() for _ in range(100)]
    for flush in range(10):
        with (
            contextlib.redirect_stdout(io.StringIO()),
            Local(folder / "local", "--lake", lake.location, env=lake.env) as local,
        ):
            for hour in range(24):
                local.post_lines("wide", rows, event_time=f"2026-03-01T{hour:02}", cluster_id=f"c{flush}")
            assert local.stop() == 0
    cold: list[Cost] = []
    warm: list[Cost] = []

    def measure(client: _Client) -> None:
        cold.append(client.plan("wide?where=cluster_id=c3", 24))
        warm.extend(client.plan(f"wide?where=cluster_id=c{n}", 24) for n in range(10))

    for _ in range(3):
        _serving(folder, lake, measure)
    _report(f"{place}: --where on 240 real files, footers unread", cold)
    _report(f"{place}: the same, footers cached", warm)
    _report(f"{place}: the command", [_command(lake, "wide", "--where=cluster_id=c3") for _ in range(3)])
    _report(f"{place}: the command without --where", [_command(lake, "wide") for _ in range(3)])


def run(options: argparse.Namespace) -> None:
    print(f"{'':<58}{'median ms':>10}{'p95 ms':>10}{'CPU ms':>10}{'runs':>6}")
    _many_partitions(options.scratch / "partitions", options.hours, min(options.repeat, options.hours // 24))
    _footers(options.scratch / "folder", "Folder", Lake(options.scratch / "folder/lake"))
    with Minio(options.scratch / "s3") as s3:
        _footers(options.scratch / "minio", "MinIO", Lake.on_s3(options.scratch / "minio/lake", s3.exports))
