"""The hooks' sender without an engine, and a relay that puts faults between a sender and the agent."""

import json
import subprocess
import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Self

from servicelib import hooks
from servicelib.jvm import JDK_8, java, small_jvm
from servicelib.support import HOST, run

from .programs import Program

CUT = 0


def compile_sender(folder: Path) -> str:
    """Returns the class path."""
    JDK_8.install()
    run(
        [
            JDK_8.path / "bin/javac",
            "-cp",
            hooks.jar(),
            "-d",
            folder,
            Path(__file__).with_name("SendLines.java"),
        ]
    )
    return f"{folder}:{hooks.jar()}"


class Sender:
    """A Java 8 process with a small heap. `settings` lack their prefix `metricsd.`."""

    def __init__(self, classpath: str, log: Path, settings: Mapping[str, object]) -> None:
        self._log = log
        options = [f"-Dmetricsd.{name}={value}" for name, value in settings.items()]
        with log.open("wb") as errors:
            self.process = subprocess.Popen(
                [java(JDK_8), *small_jvm("64m"), *options, "-cp", classpath, "SendLines"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
            )

    @property
    def log(self) -> str:
        return self._log.read_text()

    def send(self, events: Iterable[object]) -> Self:
        """Returns once the sender has been handed them all."""
        assert self.process.stdin
        assert self.process.stdout
        self.process.stdin.writelines(f"{json.dumps(event)}\n".encode() for event in events)
        self.process.stdin.write(b"\n")
        self.process.stdin.flush()
        assert self.process.stdout.readline(), self.log
        return self

    def exit(self) -> str:
        """Lets `main` return, and gives the log."""
        self.process.communicate(timeout=120)
        assert self.process.returncode == 0, self.log
        return self.log


@dataclass(frozen=True)
class Request:
    key: str
    body: bytes


class Relay:
    """`fault` gives the status to answer a request with, CUT to lose the agent's reply, or None."""

    def __init__(self, agent: Program, fault: Callable[[Request], int | None]) -> None:
        requests: list[Request] = []

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                body = self.rfile.read(int(self.headers["Content-Length"]))
                requests.append(request := Request(self.headers["Idempotency-Key"], body))
                status, text = fault(request), b"injected"
                if not status:
                    reply = agent.request("POST", self.path, body, dict(self.headers))
                    if status == CUT:
                        return
                    status, text = reply.status, reply.body
                self.send_response(status)
                self.send_header("Content-Length", str(len(text)))
                self.end_headers()
                self.wfile.write(text)

        self.requests = requests
        self._server = ThreadingHTTPServer((HOST, 0), Handler)
        self.url = f"http://{HOST}:{self._server.server_port}"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.05,)).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()
