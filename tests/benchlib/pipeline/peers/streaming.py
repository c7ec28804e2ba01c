"""A sink that keeps running, and is measured on one batch of plain JSON records after another."""

import itertools
import os
import signal
import string
import time
from abc import abstractmethod
from contextlib import suppress
from pathlib import Path
from typing import ClassVar

from confluent_kafka import Producer

from harness import Pipeline, eventually
from harness.programs import peak_mib
from servicelib import Service
from servicelib.support import tail

from ...cost import Measure, cpu_seconds
from ..product import PATIENCE_S, check_rows
from ..rig import MAX_RECORD_BYTES, PARTITIONS
from .schema import Schema

# For the least CPU: the full compiler, and rare collections on one thread. Peak memory follows from this.
JVM_OPTIONS = (
    "-Xms4g",
    "-Xmn3g",
    "-XX:+UseSerialGC",
    "-XX:-UseDynamicNumberOfCompilerThreads",
    "-Djava.net.preferIPv4Stack=true",
)
TABLE = "events"


def settings(name: str, pipeline: Pipeline, **values: object) -> str:
    """A file of this folder, with its `$names` filled in."""
    topic, lake = pipeline.topic, pipeline.lake
    bucket, prefix = lake.location.removeprefix("s3://").split("/", 1)
    places = {"brokers": topic.brokers, "topic": topic.name, "bucket": bucket, "prefix": prefix}
    return string.Template(Path(__file__).with_name(name).read_text()).substitute(lake.env | places | values)


def warm_cpu_seconds(pid: int) -> float:
    """Without a JVM's compiler threads, whose work would end in a longer run."""
    compiling = 0
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with suppress(FileNotFoundError, ProcessLookupError):
            if "CompilerThre" in (thread / "comm").read_text():
                compiling += int((thread / "schedstat").read_text().split()[0])
    return cpu_seconds(pid) - compiling / 1e9


class StreamingSink(Service):
    """Reads the pipeline's topic into `TABLE` of its lake."""

    title: ClassVar[str]
    # The part of the load that is a batch: some seconds' work, so that its commit is little of the cost.
    share: ClassVar[float]

    def __init__(self, pipeline: Pipeline, schema: Schema, file: Path, events: int) -> None:
        super().__init__(pipeline.folder / self.name)
        self.pipeline = pipeline
        self.schema = schema
        self._file = file
        self._batch = round(events * self.share)
        self._produced = self._bytes = 0

    @property
    def exports(self) -> dict[str, str]:
        return {}

    @abstractmethod
    def _committed(self) -> int:
        """How many records it says are in the table."""

    def measure_batch(self) -> Measure:
        """Frozen while the batch is produced, it finds all of it waiting, as our worker does."""
        pid = self.pid
        assert pid, tail(self.log)
        os.kill(pid, signal.SIGSTOP)
        self._produce()
        began, before = time.monotonic(), warm_cpu_seconds(pid)
        os.kill(pid, signal.SIGCONT)
        eventually(self._has_committed_all, f"{self.title} to commit", PATIENCE_S)
        cost, wall = warm_cpu_seconds(pid) - before, time.monotonic() - began
        earlier, self._bytes = self._bytes, check_rows(self.pipeline.lake, [TABLE], self._produced)
        return Measure(self._batch, cost, wall, peak_mib(pid), bytes_out=self._bytes - earlier)

    def _has_committed_all(self) -> bool:
        assert self.pid, tail(self.log)
        return self._committed() >= self._produced

    def _produce(self) -> None:
        topic = self.pipeline.topic
        batching = {"compression.type": "snappy", "linger.ms": 200, "queue.buffering.max.messages": 0}
        producer = Producer(topic.client | batching | {"message.max.bytes": MAX_RECORD_BYTES})
        with self._file.open("rb", buffering=1 << 20) as lines:
            for number, line in enumerate(itertools.islice(lines, self._batch)):
                producer.produce(topic.name, line[:-1], partition=number % PARTITIONS)
        producer.flush(PATIENCE_S)
        self._produced += self._batch
        assert topic.size() == self._produced
