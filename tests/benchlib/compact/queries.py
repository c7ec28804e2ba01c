"""How long Trino and DuckDB take to answer on a day of flushes, and on the same day once it is compacted."""

import os
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from harness import Lake
from harness.lake import open_duckdb
from harness.programs import streamx
from servicelib import Metastore, Minio, Trino

from ..cost import cpu_seconds
from ..table import Table
from .fill import LOADS, fill

HOURS = 24
_WARM_UP_ROUNDS = 1
_QUERIES = {
    "count": "SELECT count(*) FROM small",
    "group by": "SELECT queue, status, sum(cpu_ms) FROM small GROUP BY 1, 2 ORDER BY 1, 2",
    "five minutes": "SELECT count(*), max(cpu_ms) FROM small WHERE dt = '2026-01-05' AND hour = '12' "
    "AND event_time >= TIMESTAMP '2026-01-05 12:10:00' AND event_time < TIMESTAMP '2026-01-05 12:15:00'",
    "one event": "SELECT dag_id, cpu_ms FROM small WHERE event_id = '{event_id}'",
}

Ask = Callable[[str], list[Any]]


@dataclass
class Timing:
    """Medians, in seconds. The CPU is the engine's own."""

    wall: float
    cpu: float
    answer: list[Any]


def _time(ask: Ask, pid: int, sql: str, repeat: int) -> Timing:
    for _ in range(_WARM_UP_ROUNDS):
        answer = ask(sql)
    walls = []
    cpus = []
    for _ in range(repeat):
        began = time.monotonic()
        before = cpu_seconds(pid)
        ask(sql)
        walls.append(time.monotonic() - began)
        cpus.append(cpu_seconds(pid) - before)
    return Timing(statistics.median(walls), statistics.median(cpus), answer)


def _time_all(lake: Lake, trino: Trino, event_id: str, repeat: int) -> dict[tuple[str, str], Timing]:
    """Trino reads S3 through the metastore, and DuckDB a copy of the folders."""
    files = list(map(str, lake.files("small")))
    print(f"{len(files):,} files", flush=True)
    assert trino.pid
    pids = {"Trino": trino.pid, "DuckDB": os.getpid()}
    with open_duckdb() as duckdb:
        options = "union_by_name = true, hive_partitioning = true, hive_types_autocast = false"
        duckdb.execute(f"CREATE VIEW small AS FROM read_parquet({files}, {options})")
        engines: dict[str, Ask] = {
            "Trino": lambda sql: trino.query(sql.replace("FROM small", "FROM hive.bench.small")),
            "DuckDB": lambda sql: duckdb.execute(sql).fetchall(),
        }
        return {
            (engine, name): _time(ask, pids[engine], sql.format(event_id=event_id), repeat)
            for engine, ask in engines.items()
            for name, sql in _QUERIES.items()
        }


def report(scratch: Path, data: Path, events_a_minute: int, late_ms: int, repeat: int) -> None:
    with Minio(scratch / "s3") as s3:
        lake = Lake.on_s3(scratch / "copy", s3.exports)
        fill(scratch / "day", lake, data, replace(LOADS[0], events_a_minute=events_a_minute), HOURS, late_ms)
        ((event_id,),) = lake.query("small", "SELECT max(event_id) FROM t WHERE hour = '12'")
        with Metastore(scratch / "metastore", s3) as metastore, Trino(scratch / "trino", metastore) as trino:
            for statement in lake.ddl("trino", "small", "--database", "bench"):
                trino.query(statement, catalog="hive")
            before = _time_all(lake, trino, event_id, repeat)
            streamx("compact", "small", "--enable", "--lake", lake.location, env=lake.env).check_returncode()
            after = _time_all(lake, trino, event_id, repeat)
    figures = {"ms before": ",.0f", "ms after": ",.0f", "times faster": ".1f"}
    figures |= {"CPU ms before": ",.0f", "CPU ms after": ",.0f", "times less CPU": ".1f"}
    table = Table({"engine": 8, "query": 14}, figures)
    for key, old in before.items():
        new = after[key]
        assert old.answer, f"{key} has no answer"
        assert old.answer == new.answer, f"{key} has another answer"
        walls = (1000 * old.wall, 1000 * new.wall, old.wall / new.wall)
        table.row(*key, *walls, 1000 * old.cpu, 1000 * new.cpu, old.cpu / new.cpu)
