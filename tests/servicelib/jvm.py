"""Java runtimes, and options that suit a small machine."""

from pathlib import Path

from .packages import Conda

# For the programs that do not run on whichever JDK the machine has.
JDK_17 = Conda("jdk17", ("openjdk=17.0.18",))


def java(jdk: Conda) -> Path:
    return jdk.path / "bin/java"


def small_jvm(heap: str) -> list[str]:
    """Trades peak speed for a quick start and few threads."""
    return [
        "-Xms64m",
        f"-Xmx{heap}",
        "-XX:+UseSerialGC",
        "-XX:TieredStopAtLevel=1",
        "-XX:ReservedCodeCacheSize=200m",
        "-XX:+ExitOnOutOfMemoryError",
        "-Djava.net.preferIPv4Stack=true",
    ]
