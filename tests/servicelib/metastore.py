"""Hive's metastore, in three major versions, on embedded Derby."""

import shutil
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

from . import hadoop
from .jvm import JDK_8, compile_loopback, java, small_jvm
from .packages import Maven, Package
from .s3 import ObjectStore
from .service import Launch, Service
from .support import Command, format_properties, run

_HIVE = "org.apache.hadoop.hive.metastore"
_DERBY = "org.apache.derby.jdbc.EmbeddedDriver"
_LOGGING = {
    "appender.out.type": "Console",
    "appender.out.name": "out",
    "appender.out.layout.type": "PatternLayout",
    "appender.out.layout.pattern": "%d{HH:mm:ss.SSS} %p %c{1}: %m%n",
    "rootLogger.level": "info",
    "rootLogger.appenderRef.out.ref": "out",
}


def _packages(name: str, *pins: str) -> tuple[Package, ...]:
    unused = ("org.apache.hadoop", "org.apache.hbase", "co.cask.tephra", "org.apache.calcite", "org.pentaho")
    exclusions = (*(f"{group}:*" for group in unused), "org.slf4j:slf4j-log4j12", "log4j:log4j")
    # Hive expects these from Hadoop, whose client hides its own copies.
    implied = ("commons-cli:commons-cli:1.2", "commons-collections:commons-collections:3.2.2")
    jars = Maven(name, (*pins, *implied), exclusions)
    return (jars, hadoop.CLIENT, hadoop.S3A, JDK_8)


class Metastore(Service):
    """Hive 3.1, which all the engines can use. `properties` override hive-site.xml.

    Locations may be `file:`, or `s3://` and `s3a://` on `store`.
    """

    name = "metastore"
    packages = _packages("hive3", "org.apache.hive:hive-standalone-metastore:3.1.3")
    _scheme = "thrift"
    # The defaults name classes from the rest of Hive, or need its transaction tables.
    _standalone: ClassVar[Mapping[str, str]] = {
        "metastore.expression.proxy": f"{_HIVE}.DefaultPartitionExpressionProxy",
        "metastore.task.threads.always": f"{_HIVE}.events.EventCleanerTask",
        "metastore.task.threads.remote": f"{_HIVE}.events.EventCleanerTask",
    }

    def __init__(self, folder: Path, store: ObjectStore, properties: Mapping[str, str] | None = None) -> None:
        super().__init__(folder)
        self.store = store
        self.properties = dict(properties or {})

    @property
    def exports(self) -> dict[str, str]:
        return {f"{self.name.upper()}_URI": self.url}

    def _launch(self) -> Launch:
        settings = {
            "javax.jdo.option.ConnectionURL": "jdbc:derby:data",
            "hive.metastore.schema.verification": "false",
            "hive.metastore.warehouse.dir": (self.folder / "warehouse").as_uri(),
            **self._standalone,
            **self.properties,
        }
        return Launch(
            self._java("Loopback", f"{_HIVE}.HiveMetaStore", "-p", str(self.port())),
            {
                "hive-site.xml": hadoop.format_site(settings),
                "core-site.xml": hadoop.format_site(hadoop.s3_settings(self.store)),
                "log4j2.properties": format_properties(_LOGGING),
            },
        )

    def _prepare(self) -> None:
        compile_loopback(self.folder)
        if not (self.folder / "data").exists():
            self._create_schema()

    def _create_schema(self) -> None:
        """Builds it from the object mapping, since the Maven artifacts lack Hive's SQL scripts.

        Left to the metastore, each table would be created at its first use, which can deadlock Derby.
        """
        draft = self.folder / "draft"
        shutil.rmtree(draft, ignore_errors=True)
        for path in self.packages[0].path.glob("jars/*hive*metastore*.jar"):
            with zipfile.ZipFile(path) as jar:
                if "package.jdo" in jar.namelist():
                    jar.extract("package.jdo", draft)
        settings = {
            "datanucleus.ConnectionDriverName": _DERBY,
            "datanucleus.ConnectionURL": "jdbc:derby:draft/data;create=true",
            "datanucleus.identifierFactory": "datanucleus1",
            "datanucleus.rdbms.useLegacyNativeValueStrategy": "true",
        }
        (draft / "settings").write_text(format_properties(settings))
        tool = "org.datanucleus.store.schema.SchemaTool"
        run(self._java(tool, "-create", "-props", "draft/settings", "draft/package.jdo"), cwd=self.folder)
        (draft / "data").rename(self.folder / "data")

    def _java(self, *arguments: str) -> Command:
        jars = [package.classpath for package in self.packages if isinstance(package, Maven)]
        options = ["-Dlog4j.configurationFile=etc/log4j2.properties", "-Dderby.system.durability=test"]
        classpath = ":".join(["etc", "classes", *jars])
        return [java(JDK_8), *small_jvm("512m"), *options, "-cp", classpath, *arguments]


class Metastore2(Metastore):
    name = "metastore2"
    # 2.3 cannot run without hive-exec's expression proxy.
    packages = _packages("hive2", "org.apache.hive:hive-metastore:2.3.10", "org.apache.hive:hive-exec:2.3.10")
    _standalone: ClassVar[Mapping[str, str]] = {}


class Metastore3(Metastore):
    name = "metastore3"


class Metastore4(Metastore):
    name = "metastore4"
    packages = (*_packages("hive4", "org.apache.hive:hive-standalone-metastore-server:4.0.1"), hadoop.HDFS)
