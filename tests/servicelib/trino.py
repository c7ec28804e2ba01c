"""Trino, set up from the files in deploy/trino/."""

from collections.abc import Mapping
from pathlib import Path

from .engine import Engine
from .jvm import java
from .packages import Conda
from .support import CHECKOUT, read_properties

_SERVER = Conda("trino", ("trino-server=434", "openjdk=17.0.18"))
_SHIPPED = CHECKOUT / "deploy/trino"
_LISTENER = "http-event-listener.properties"


class Trino(Engine):
    name = "trino"
    packages = (_SERVER,)
    _main = ("io.trino.server.TrinoServer",)
    _bundled_plugins = ("tpch", "memory", "http-event-listener")
    _hive_plugin = "hive"

    @property
    def exports(self) -> dict[str, str]:
        return {"TRINO_URL": self.url, "TRINO_EVENTS_ADDRESS": self.address("events")}

    @property
    def home(self) -> Path:
        return _SERVER.path / "opt/trino-server"

    def _java(self) -> list[str | Path]:
        # Far from UTC and off the hour, so that a shifted timestamp shows.
        return [java(_SERVER), "-Duser.timezone=Asia/Kathmandu"]

    def _settings(self) -> dict[str, Mapping[str, object]]:
        listener = {
            key: value.replace("127.0.0.1:7400", self.address("events"))
            for key, value in read_properties(_SHIPPED / _LISTENER).items()
        }
        return {
            "config.properties": {"event-listener.config-files": f"etc/{_LISTENER}"},
            _LISTENER: listener,
            "catalog/memory.properties": {"connector.name": "memory"},
        }

    def _hive_catalog(self) -> Mapping[str, object]:
        return {**read_properties(_SHIPPED / "catalog/hive.properties"), "hive.security": "allow-all"}
