"""Merges an hour of flushes beside DuckDB and Spark, and times queries before and after compaction."""

import argparse
import shutil
import statistics
import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace

from harness import Lake

from ..cost import Measure
from ..table import Table
from . import queries
from .fill import LOADS, Load, fill
from .merges import Hour, measure_duckdb, measure_streamx, start_spark

_PEERS = ("duckdb", "spark")
_FIGURES = {
    "rows/CPU-s": ",.0f",
    "ours ÷ this": ".2f",
    "bytes/row": ",.1f",
    "our size ÷ this": ".2f",
    "peak MiB": ".0f",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    loads = [*(load.kind for load in LOADS), "queries"]
    parser.add_argument("--load", action="append", choices=loads, help="repeatable [default: all]")
    parser.add_argument(
        "--peer", action="append", choices=[*_PEERS, "none"], help="repeatable [default: all]"
    )
    parser.add_argument("--repeat", type=int, default=3, help="rounds of each load [default: 3]")
    parser.add_argument("--scale", type=float, default=1, help="times the usual events")
    parser.add_argument(
        "--late", type=float, default=2, metavar="SECONDS", help="the most that an event is late [default: 2]"
    )


def run(options: argparse.Namespace) -> None:
    if not options.data:
        sys.exit("tests/bench: this suite needs --data")
    options.late_ms = round(1000 * options.late)
    loads = [load for load in LOADS if not options.load or load.kind in options.load]
    if loads:
        table = Table({"load": 8, "process": 16}, _FIGURES)
        for load in loads:
            scaled = replace(load, events_a_minute=max(1, round(load.events_a_minute * options.scale)))
            _report(table, load.kind, _measure(scaled, options))
        print("Targets: 2 times DuckDB's rows per CPU-second, 1.1 times its size, and 256 MiB.\n")
    if not options.load or "queries" in options.load:
        events_a_minute = max(1, round(1000 * options.scale))
        queries.report(options.scratch, options.data, events_a_minute, options.late_ms, options.repeat)


def _measure(load: Load, options: argparse.Namespace) -> dict[str, list[Measure]]:
    folder = options.scratch / load.kind
    lake = Lake(folder / "lake")
    rows = fill(folder, lake, options.data, load, 1, options.late_ms)
    hour = Hour(lake, load.table, folder)
    assert hour.rows == rows, f"{hour.rows} rows for {rows} events"
    peers = options.peer or _PEERS
    with ExitStack() as running:
        merges: dict[str, Callable[[], Measure]] = {"streamx": lambda: measure_streamx(hour)}
        if "duckdb" in peers:
            merges["DuckDB, zstd 1"] = lambda: measure_duckdb(hour, 1)
            merges["DuckDB, zstd 3"] = lambda: measure_duckdb(hour, 3)
        if "spark" in peers:
            merges["Spark"] = running.enter_context(start_spark(hour, folder / "spark")).measure
        rounds = [{process: merge() for process, merge in merges.items()} for _ in range(options.repeat)]
    shutil.rmtree(folder)
    return {process: [each[process] for each in rounds] for process in merges}


def _report(table: Table, load: str, runs: dict[str, list[Measure]]) -> None:
    ours = runs["streamx"]
    for process, measures in runs.items():
        speed = statistics.median(measure.events / measure.cpu_seconds for measure in measures)
        ratio = statistics.median(
            its.cpu_seconds / our.cpu_seconds for its, our in zip(measures, ours, strict=True)
        )
        size = measures[0].bytes_out or 0
        peak = max(measure.peak_mib for measure in measures)
        table.row(
            load, process, speed, ratio, size / measures[0].events, (ours[0].bytes_out or 0) / size, peak
        )
