"""Merges one hour's files, in order of time, with the product and with its peers."""

import os
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from subprocess import PIPE, Popen
from typing import TextIO

from harness import Lake
from harness.lake import open_duckdb
from harness.programs import peak_mib
from servicelib import Spark
from servicelib.workspace import BINARIES

from ..cost import Measure, measure_command
from ..pipeline.peers.streaming import JVM_OPTIONS, warm_cpu_seconds

_DUCKDB = """
import duckdb, sys, time
connection = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
connection.execute("SET enable_progress_bar = false")
before = time.process_time()
connection.execute(sys.argv[1])
print(time.process_time() - before, flush=True)
input()
"""


def _rows(files: list[Path]) -> str:
    return f"read_parquet({list(map(str, files))}, union_by_name = true, hive_partitioning = false)"


class Hour:
    """The only hour of a table, in a lake that is a folder."""

    def __init__(self, lake: Lake, table: str, scratch: Path) -> None:
        self.lake = lake
        self.table = table
        self.files = lake.files(table)
        self.output = scratch / "output"
        self.rows, self._digest = self._summarise(self.files)

    @staticmethod
    def _summarise(files: list[Path]) -> tuple[int, int]:
        with open_duckdb() as connection:
            ((rows, digest),) = connection.execute(
                f"SELECT count(*), sum(hash(t)) FROM {_rows(files)} t"
            ).fetchall()
        return rows, digest

    def check(self, folder: Path) -> int:
        """Fails unless its files hold every value in order. Returns their size, and removes the output."""
        files = sorted(folder.rglob("*.parquet"))
        assert self._summarise(files) == (self.rows, self._digest), "the rows differ"
        with open_duckdb() as connection:
            for file in files:
                steps = f"SELECT event_time < lag(event_time) OVER () AS back FROM {_rows([file])}"
                assert not connection.execute(f"FROM ({steps}) WHERE back").fetchone(), "the order is wrong"
        size = sum(file.stat().st_size for file in files)
        shutil.rmtree(self.output)
        return size


def measure_streamx(hour: Hour) -> Measure:
    """The whole command, on a copy of the lake: opening it, merging, and swapping the files."""
    shutil.copytree(hour.lake.folder, hour.output)
    command: list[str | Path] = [
        BINARIES / "streamx",
        "compact",
        hour.table,
        "--enable",
        "--lake",
        hour.output,
    ]
    measure = measure_command(command, hour.rows)
    measure.bytes_out = hour.check(hour.output / hour.table)
    return measure


def measure_duckdb(hour: Hour, level: int) -> Measure:
    """Only the statement, on one thread, in a process of its own so that its memory shows."""
    hour.output.mkdir()
    rows = f"FROM {_rows(hour.files)} ORDER BY event_time"
    options = f"FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL {level}"
    sql = f"COPY ({rows}) TO '{hour.output}/merged.parquet' ({options})"
    began = time.monotonic()
    with Popen([sys.executable, "-c", _DUCKDB, sql], stdin=PIPE, stdout=PIPE, text=True) as process:
        assert process.stdout
        cost = float(process.stdout.readline())
        measure = Measure(hour.rows, cost, time.monotonic() - began, peak_mib(process.pid))
        process.communicate("\n")
    measure.bytes_out = hour.check(hour.output)
    return measure


class SparkMerger:
    """One session, which has merged the hour once to warm up."""

    def __init__(self, job: Popen[str], requests: TextIO, hour: Hour) -> None:
        self._job = job
        self._requests = requests
        self._hour = hour
        self.measure()

    def measure(self) -> Measure:
        hour = self._hour
        job = self._job
        assert job.stdout
        began = time.monotonic()
        before = warm_cpu_seconds(job.pid)
        print(hour.output, file=self._requests, flush=True)
        assert "merged\n" in job.stdout, "Spark has ended"
        cost = warm_cpu_seconds(job.pid) - before
        measure = Measure(hour.rows, cost, time.monotonic() - began, peak_mib(job.pid))
        measure.bytes_out = hour.check(hour.output)
        return measure


@contextmanager
def start_spark(hour: Hour, folder: Path) -> Iterator[SparkMerger]:
    spark = Spark(folder)
    spark.start()
    options: list[str | Path] = ["--driver-memory", "4g", "--driver-java-options", " ".join(JVM_OPTIONS)]
    job = Path(__file__).with_name("spark_job.py")
    command = [spark.bin / "spark-submit", *options, job, hour.files[0].parent, folder / "requests"]
    # spark-submit does not pass its standard input on.
    os.mkfifo(folder / "requests")
    with (
        (folder / "log").open("w") as log,
        Popen(command, cwd=folder, stdout=PIPE, stderr=log, text=True) as process,
        open(os.open(folder / "requests", os.O_RDWR), "w") as requests,
    ):
        yield SparkMerger(process, requests, hour)
