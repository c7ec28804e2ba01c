"""Hive's query driver, with no server or cluster: it runs DDL, and queries that only read and filter."""

from collections.abc import Sequence
from pathlib import Path

from . import hadoop
from .jvm import JDK_8, java, small_jvm
from .metastore import Metastore
from .packages import Maven, install_all
from .support import run

_UNUSED = ("org.apache.hadoop", "org.apache.hbase", "co.cask.tephra", "org.pentaho", "org.eclipse.jetty")
_EXCLUSIONS = (*(f"{group}:*" for group in _UNUSED), "org.slf4j:slf4j-log4j12", "log4j:log4j")
_IMPLIED = ("commons-collections:commons-collections:3.2.2",)

HIVE_3 = Maven(
    "hive-exec3",
    ("org.apache.hive:hive-exec:3.1.3", "org.apache.hive:hive-metastore:3.1.3", *_IMPLIED),
    _EXCLUSIONS,
)
HIVE_4 = Maven(
    "hive-exec4",
    (
        "org.apache.hive:hive-exec:4.0.1",
        "org.apache.hive:hive-metastore:4.0.1",
        "org.apache.tez:tez-api:0.10.4",
        # Maven would pick one that is older than Hive's jackson-databind.
        "com.fasterxml.jackson.core:jackson-core:2.16.1",
        "com.fasterxml.jackson.core:jackson-annotations:2.16.1",
        *_IMPLIED,
    ),
    _EXCLUSIONS,
)


class HiveDriver:
    """`release` is HIVE_3 or HIVE_4."""

    def __init__(self, folder: Path, release: Maven, metastore: Metastore) -> None:
        self.folder = folder
        self.packages = (release, hadoop.CLIENT, hadoop.S3A, hadoop.HDFS)
        self.metastore = metastore

    def run(self, statements: Sequence[str], zone: str = "UTC") -> list[list[str]]:
        """The rows of all the statements, as text."""
        install_all((*self.packages, JDK_8))
        settings = {
            "hive.metastore.uris": self.metastore.url,
            "hive.exec.scratchdir": str(self.folder / "scratch"),
            "hive.exec.local.scratchdir": str(self.folder / "local"),
            "hive.downloaded.resources.dir": str(self.folder / "resources"),
            "hive.execution.engine": "mr",
            "hive.fetch.task.conversion.threshold": "-1",
            "hive.cbo.enable": "false",
            "hive.query.results.cache.enabled": "false",
            **hadoop.s3_settings(self.metastore.store),
        }
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / "hive-site.xml").write_text(hadoop.format_site(settings))
        (self.folder / "script").write_text("\0".join(statements))
        classpath = ["-cp", ":".join([".", *(package.classpath for package in self.packages)])]
        source = Path(__file__).with_name("HiveSql.java")
        run([JDK_8.path / "bin/javac", "-proc:none", *classpath, "-d", ".", source], cwd=self.folder)
        options = [*small_jvm("1g"), f"-Duser.timezone={zone}", "-Dfile.encoding=UTF-8", *classpath]
        run([java(JDK_8), *options, "HiveSql", "script", "rows"], cwd=self.folder)
        return [line.split("\t") for line in (self.folder / "rows").read_text().splitlines()]
