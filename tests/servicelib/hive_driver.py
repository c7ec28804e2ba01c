"""Hive's query driver, with no server or cluster: it runs DDL, and queries that only read and filter."""

from collections.abc import Sequence
from pathlib import Path

from . import hadoop
from .hive import Hive
from .jvm import JDK_8, java, small_jvm
from .metastore import Metastore
from .packages import install_all
from .session import Session
from .support import run

# In place of the release's own Hadoop, which cannot reach S3.
_HADOOP = (hadoop.CLIENT, hadoop.S3A, hadoop.HDFS)


class HiveDriver:
    """`release` is the class `Hive` or `Hive3`, whose jars it borrows."""

    def __init__(self, folder: Path, release: type[Hive], metastore: Metastore) -> None:
        self.folder = folder
        self.distribution = release.distribution
        self.metastore = metastore

    def run(self, statements: Sequence[str], zone: str = "UTC") -> list[list[str]]:
        """The rows of all the statements, as text."""
        with self.session(zone) as session:
            return [row for sql in statements for row in session.query(sql)]

    def session(self, zone: str = "UTC") -> Session:
        install_all((self.distribution, *_HADOOP, JDK_8))
        settings = {
            "hive.metastore.uris": self.metastore.url,
            "hive.exec.scratchdir": str(self.folder / "scratch"),
            "hive.exec.local.scratchdir": str(self.folder / "local"),
            "hive.downloaded.resources.dir": str(self.folder / "resources"),
            "hive.execution.engine": "mr",
            "hive.fetch.task.conversion.threshold": "-1",
            "hive.cbo.enable": "false",
            # Hive would have the metastore prune partitions, which ours cannot without hive-exec.
            "hive.optimize.ppd": "false",
            "hive.query.results.cache.enabled": "false",
            **hadoop.s3_settings(self.metastore.store),
        }
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / "hive-site.xml").write_text(hadoop.format_site(settings))
        classpath = ["-cp", self._classpath()]
        source = Path(__file__).with_name("HiveSql.java")
        run([JDK_8.path / "bin/javac", "-proc:none", *classpath, "-d", ".", source], cwd=self.folder)
        options = [*small_jvm("1g"), f"-Duser.timezone={zone}", "-Dfile.encoding=UTF-8", *classpath]
        return Session([java(JDK_8), *options, "HiveSql"], self.folder)

    def _classpath(self) -> str:
        jars = self.distribution.path / "jars"
        # hive-exec holds the copies of libraries that Hive needs.
        own = [*jars.glob("*.hive-exec-*.jar"), *sorted(jars.iterdir())]
        kept = (str(jar) for jar in own if not jar.name.startswith("org.apache.hadoop."))
        return ":".join([".", *kept, *(package.classpath for package in _HADOOP)])
