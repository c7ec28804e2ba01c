"""One new database in a catalog, seen and changed through clients that are not ours."""

import uuid
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import boto3
from pymetastore.hive_metastore import ThriftHiveMetastore, ttypes
from thrift.protocol.TBinaryProtocol import TBinaryProtocol
from thrift.transport.TSocket import TSocket
from thrift.transport.TTransport import TBufferedTransport

from servicelib import Glue, Metastore, aws
from servicelib.support import HOST

from .waiting import eventually


@dataclass
class Entry:
    """A table or a partition."""

    location: str
    # The type and the comment, by name, in order.
    columns: dict[str, tuple[str, str | None]]
    properties: dict[str, str]
    owner: str | None = None


class Catalog(ABC):
    flags: list[str]
    env: dict[str, str]

    def __init__(self) -> None:
        self.database = f"d{uuid.uuid4().hex}"

    @abstractmethod
    def table(self, name: str) -> Entry | None: ...

    @abstractmethod
    def partitions(self, table: str) -> dict[str, Entry]:
        """By hour, written like 2026-03-01T10."""

    @abstractmethod
    def customise(self, table: str) -> None:
        """As a user might: sets the owner, a property, `event_id`'s comment and a column `note`, and a
        property of every partition."""

    @abstractmethod
    def drop_table(self, name: str) -> None: ...

    @abstractmethod
    def point(self, table: str, hour: str, location: str) -> None:
        """Sets a partition's location."""

    def location(self, table: str, hour: str) -> str:
        return self.partitions(table)[hour].location

    def wait_for_hours(self, table: str, *hours: str) -> None:
        eventually(lambda: sorted(self.partitions(table)) == sorted(hours), f"{table} to have {hours}")

    def wait_for_column(self, table: str, column: str) -> Entry:
        return eventually(lambda: t if (t := self.table(table)) and column in t.columns else None, column)


class MetastoreCatalog(Catalog):
    def __init__(self, service: Metastore) -> None:
        super().__init__()
        self.service = service
        self.flags = ["--metastore", service.url, "--database", self.database]
        self.env = {}

    def call(self, method: str, *arguments: object) -> Any:
        transport = TBufferedTransport(TSocket(HOST, self.service.port()))
        transport.open()
        try:
            return getattr(ThriftHiveMetastore.Client(TBinaryProtocol(transport)), method)(*arguments)
        finally:
            transport.close()

    def _table(self, name: str) -> Any:
        return self.call("get_table_req", ttypes.GetTableRequest(self.database, name)).table

    def _partitions(self, table: str) -> Any:
        names = self.call("get_partition_names", self.database, table, -1)
        return names and self.call("get_partitions_by_names", self.database, table, names)

    @staticmethod
    def _entry(found: Any) -> Entry:
        columns = {column.name: (column.type, column.comment) for column in found.sd.cols}
        return Entry(found.sd.location, columns, found.parameters, getattr(found, "owner", None))

    def table(self, name: str) -> Entry | None:
        try:
            return self._entry(self._table(name))
        except ttypes.NoSuchObjectException:
            return None

    def partitions(self, table: str) -> dict[str, Entry]:
        found = self._partitions(table) if self.table(table) else []
        return {"T".join(partition.values): self._entry(partition) for partition in found}

    def customise(self, table: str) -> None:
        partitions = self._partitions(table)
        for partition in partitions:
            partition.parameters["checked"] = "yes"
        self.call("alter_partitions", self.database, table, partitions)
        found = self._table(table)
        found.owner, found.parameters["team"], found.sd.cols[0].comment = "analytics", "bi", "our key"
        found.sd.cols.append(ttypes.FieldSchema("note", "string", "by hand"))
        self.call("alter_table", self.database, table, found)

    def drop_table(self, name: str) -> None:
        self.call("drop_table", self.database, name, False)

    def point(self, table: str, hour: str, location: str) -> None:
        partition = self.call("get_partition", self.database, table, hour.split("T"))
        partition.sd.location = location
        self.call("alter_partitions", self.database, table, [partition])


class GlueCatalog(Catalog):
    def __init__(self, service: Glue) -> None:
        super().__init__()
        self.flags = ["--glue", "--database", self.database]
        self.env = service.exports
        self.client = boto3.client(
            "glue",
            endpoint_url=service.url,
            region_name=aws.REGION,
            aws_access_key_id=aws.ACCESS_KEY,
            aws_secret_access_key=aws.SECRET_KEY,
        )

    def _partitions(self, table: str) -> Any:
        return self.client.get_partitions(DatabaseName=self.database, TableName=table)["Partitions"]

    @staticmethod
    def _entry(found: Any) -> Entry:
        storage = found["StorageDescriptor"]
        columns = {column["Name"]: (column["Type"], column.get("Comment")) for column in storage["Columns"]}
        return Entry(storage["Location"], columns, found["Parameters"], found.get("Owner"))

    def table(self, name: str) -> Entry | None:
        try:
            return self._entry(self.client.get_table(DatabaseName=self.database, Name=name)["Table"])
        except self.client.exceptions.EntityNotFoundException:
            return None

    def partitions(self, table: str) -> dict[str, Entry]:
        found = self._partitions(table) if self.table(table) else []
        return {"T".join(partition["Values"]): self._entry(partition) for partition in found}

    def customise(self, table: str) -> None:
        for partition in self._partitions(table):
            self._update(table, partition | {"Parameters": {"checked": "yes"}})
        found = self.client.get_table(DatabaseName=self.database, Name=table)["Table"]
        found["Parameters"]["team"] = "bi"
        found["StorageDescriptor"]["Columns"][0]["Comment"] = "our key"
        found["StorageDescriptor"]["Columns"].append({"Name": "note", "Type": "string", "Comment": "by hand"})
        keys = ("Name", "StorageDescriptor", "PartitionKeys", "TableType", "Parameters")
        changed = {key: found[key] for key in keys} | {"Owner": "analytics"}
        self.client.update_table(DatabaseName=self.database, TableInput=changed)

    def drop_table(self, name: str) -> None:
        self.client.delete_table(DatabaseName=self.database, Name=name)

    def point(self, table: str, hour: str, location: str) -> None:
        (partition,) = (each for each in self._partitions(table) if each["Values"] == hour.split("T"))
        partition["StorageDescriptor"]["Location"] = location
        self._update(table, partition)

    def _update(self, table: str, partition: Any) -> None:
        self.client.update_partition(
            DatabaseName=self.database,
            TableName=table,
            PartitionValueList=partition["Values"],
            PartitionInput={key: partition[key] for key in ("Values", "StorageDescriptor", "Parameters")},
        )
