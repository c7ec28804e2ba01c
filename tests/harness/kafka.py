"""A topic, as another team's clients would use it."""

import uuid
from collections.abc import Iterable, Mapping
from contextlib import closing
from functools import cached_property
from typing import Self

from confluent_kafka import OFFSET_BEGINNING, Consumer, Message, Producer, TopicPartition
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    OffsetSpec,
    ResourceType,
)
from confluent_kafka.cimpl import NewTopic

from .waiting import eventually


class Topic:
    """Has a name of its own, and does not exist until something creates it."""

    def __init__(self, brokers: str, name: str | None = None) -> None:
        self.brokers = brokers
        self.name = name or f"test.{uuid.uuid4().hex[:12]}"
        self.client = {"bootstrap.servers": brokers}

    @property
    def flags(self) -> list[str]:
        return ["--brokers", self.brokers, "--topic", self.name]

    @cached_property
    def admin(self) -> AdminClient:
        return AdminClient(dict(self.client))

    @property
    def partitions(self) -> int:
        topic = self.admin.list_topics(timeout=30).topics.get(self.name)
        return len(topic.partitions) if topic else 0

    def create(self, partitions: int = 2, settings: Mapping[str, str] | None = None) -> Self:
        self.admin.create_topics([NewTopic(self.name, partitions, config=dict(settings or {}))])[
            self.name
        ].result()
        eventually(lambda: self.partitions == partitions, "the topic to exist")
        return self

    def delete(self) -> None:
        self.admin.delete_topics([self.name])[self.name].result()
        eventually(lambda: self.partitions == 0, "the topic to be gone")

    def setting(self, name: str) -> str:
        resource = ConfigResource(ResourceType.TOPIC, self.name)
        return str(self.admin.describe_configs([resource])[resource].result()[name].value)

    def configure(self, name: str, value: str) -> None:
        entry = ConfigEntry(name, value, incremental_operation=AlterConfigOpType.SET)
        resource = ConfigResource(ResourceType.TOPIC, self.name, incremental_configs=[entry])
        self.admin.incremental_alter_configs([resource])[resource].result()
        eventually(lambda: self.setting(name) == value, f"{name} to change")

    def produce(self, values: Iterable[bytes | None], partition: int = 0) -> None:
        producer = Producer(self.client | {"enable.idempotence": True, "message.max.bytes": 100_000_000})
        failures = []
        for value in values:
            producer.produce(
                self.name, value, partition=partition, on_delivery=lambda error, _: failures.append(error)
            )
            producer.poll(0)
        assert producer.flush(60) == 0
        assert not any(failures)

    def size(self) -> int:
        """How many offsets its partitions have used."""
        ends = {
            TopicPartition(self.name, partition): OffsetSpec.latest() for partition in range(self.partitions)
        }
        return sum(end.result().offset for end in self.admin.list_offsets(ends).values())

    def committed(self, group: str) -> int:
        """The sum of a group's offsets, as a lag monitor sees them."""
        with closing(Consumer(self.client | {"group.id": group})) as consumer:
            partitions = [TopicPartition(self.name, partition) for partition in range(self.partitions)]
            return sum(max(0, partition.offset) for partition in consumer.committed(partitions, 30))

    def values(self) -> list[bytes]:
        return [message.value() or b"" for message in self._messages()]

    def record_keys(self) -> list[bytes]:
        return [message.key() or b"" for message in self._messages()]

    def _messages(self) -> list[Message]:
        """Every record that it holds now."""
        consumer = Consumer(
            self.client | {"group.id": "unused", "enable.auto.commit": False, "enable.partition.eof": True}
        )
        unread = set(range(self.partitions))
        consumer.assign([TopicPartition(self.name, partition, OFFSET_BEGINNING) for partition in unread])
        messages = []
        while unread:
            message = consumer.poll(60)
            assert message is not None
            if message.error():
                unread -= {message.partition()}
            else:
                messages.append(message)
        consumer.close()
        return messages
