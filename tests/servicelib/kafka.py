"""Apache Kafka: one node that is both broker and KRaft controller."""

from collections.abc import Mapping
from pathlib import Path

from .jvm import small_jvm
from .packages import Maven
from .service import Launch, Service
from .support import Command, format_properties, run
from .tools import Tool, system_java

_JARS = Maven(
    "kafka",
    (
        "org.apache.kafka:kafka_2.13:4.4.0",
        "org.slf4j:slf4j-api:2.0.17",
        "org.slf4j:slf4j-simple:2.0.17",
    ),
)
# The same for every instance, so that several can be configured into one cluster.
_CLUSTER_ID = "bWV0cmljc2QtdGVzdGluZw"
_SETTINGS = "etc/server.properties"


class Kafka(Service):
    """`properties` override the broker's settings, and may be changed between starts."""

    name = "kafka"
    packages = (_JARS,)
    tools = (Tool.JDK,)
    _scheme = "PLAINTEXT"

    def __init__(self, folder: Path, properties: Mapping[str, str] | None = None) -> None:
        super().__init__(folder)
        self.properties = dict(properties or {})

    @property
    def exports(self) -> dict[str, str]:
        return {"KAFKA_BROKERS": self.address()}

    def _launch(self) -> Launch:
        controller = self.address("controller")
        settings = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{controller}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"{self.url},CONTROLLER://{controller}",
            "log.dirs": self.folder / "data",
            "group.initial.rebalance.delay.ms": 0,
            "offsets.topic.num.partitions": 2,
            "offsets.topic.replication.factor": 1,
            "transaction.state.log.num.partitions": 2,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "share.coordinator.state.topic.num.partitions": 2,
            "share.coordinator.state.topic.replication.factor": 1,
            "share.coordinator.state.topic.min.isr": 1,
            **self.properties,
        }
        return Launch(_java("kafka.Kafka", _SETTINGS), {"server.properties": format_properties(settings)})

    def _prepare(self) -> None:
        if not (self.folder / "data/meta.properties").exists():
            arguments = ("format", "--cluster-id", _CLUSTER_ID, "--config", _SETTINGS)
            run(_java("kafka.tools.StorageTool", *arguments), cwd=self.folder)

    def _ready(self) -> bool:
        # Logged once the broker is unfenced. Unlike a request, this works with any listener security.
        return "Kafka Server started" in self.log


def _java(*arguments: str) -> Command:
    times = [
        "-Dorg.slf4j.simpleLogger.showDateTime=true",
        "-Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS",
    ]
    return [system_java(), *small_jvm("1g"), *times, "-cp", _JARS.classpath, *arguments]
