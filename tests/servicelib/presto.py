"""PrestoDB."""

from collections.abc import Mapping
from pathlib import Path

from .engine import Engine
from .jvm import JDK_8, compile_loopback, java
from .packages import Conda
from .support import HOST

_SERVER = Conda("presto", ("presto-server=0.284", "openjdk=8.0.472"))


class Presto(Engine):
    name = "presto"
    packages = (_SERVER, JDK_8)
    _main = ("Loopback", "com.facebook.presto.server.PrestoServer")
    _bundled_plugins = ("tpch",)
    _hive_plugin = "hive-hadoop2"

    @property
    def exports(self) -> dict[str, str]:
        return {"PRESTO_URL": self.url}

    @property
    def home(self) -> Path:
        return _SERVER.path / "opt/presto-server"

    def _java(self) -> list[str | Path]:
        return [java(JDK_8), "-Duser.timezone=UTC", f"-Djava.rmi.server.hostname={HOST}"]

    def _settings(self) -> dict[str, Mapping[str, object]]:
        return {"config.properties": {"discovery-server.enabled": "true"}}

    def _hive_catalog(self) -> Mapping[str, object]:
        # Parquet columns stay matched by position, Presto's default, which the lake has to suit.
        return {
            "connector.name": "hive-hadoop2",
            "hive.allow-add-column": "true",
            "hive.allow-drop-table": "true",
        }

    def _prepare(self) -> None:
        super()._prepare()
        compile_loopback(self.folder)
