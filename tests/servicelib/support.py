"""Small helpers that know nothing of any one service."""

import fcntl
import random
import socket
import subprocess
import sys
import urllib.request
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

HOST = "127.0.0.1"
CHECKOUT = Path(__file__).resolve().parents[2]

Command = Sequence[str | Path]


class ServiceError(Exception):
    """A failure whose message is meant for the person running the tests."""


def progress(message: str) -> None:
    print(f"services: {message}", file=sys.stderr, flush=True)


def free_port() -> int:
    """Picks below the ephemeral range, so no outgoing connection takes the port while it is idle."""
    # Not the module's generator: tests that seed it alike would all pick the same ports.
    for port in random.SystemRandom().sample(range(20000, 32000), 100):
        with socket.socket() as probe:
            try:
                probe.bind((HOST, port))
            except OSError:
                continue
            return port
    raise ServiceError(f"found no free port on {HOST}")


@contextmanager
def locked(path: Path) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def tail(text: str) -> str:
    return "\n".join(line[:400] for line in text.splitlines()[-40:])


def run(command: Command, cwd: Path | None = None) -> str:
    """Returns a command's output, which also goes into the error if it fails."""
    done = subprocess.run(
        command,
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        check=False,
    )
    if done.returncode != 0:
        raise ServiceError(f"{command[0]} exited with status {done.returncode}:\n{tail(done.stdout)}")
    return done.stdout


def http(method: str, url: str, body: bytes | None = None, headers: Mapping[str, str] | None = None) -> bytes:
    """Raises OSError unless the reply is a success. Ignores proxy settings: the peer is on loopback."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    request = urllib.request.Request(url, body, dict(headers or {}), method=method)
    with opener.open(request, timeout=60) as reply:
        return bytes(reply.read())


def format_properties(properties: Mapping[str, object]) -> str:
    return "".join(f"{key}={value}\n" for key, value in properties.items())


def read_properties(path: Path) -> dict[str, str]:
    lines = (line for line in path.read_text().splitlines() if line and not line.startswith("#"))
    return dict(line.split("=", 1) for line in lines)
