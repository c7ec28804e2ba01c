"""The life cycle that all services share."""

import hashlib
import os
import shutil
import socket
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from http.client import HTTPException
from pathlib import Path
from typing import ClassVar, Self

from . import aws
from .packages import Package, install_all
from .process import Process
from .support import HOST, Command, ServiceError, free_port, progress, tail
from .tools import Tool

_START_TIMEOUT_S = 300


@dataclass(frozen=True)
class Launch:
    """How to run a service, with its folder as working directory. With no command, it is only set up."""

    command: Command
    # The text of each file in etc/, by name.
    etc: Mapping[str, str] = field(default_factory=dict)
    environment: Mapping[str, str] = field(default_factory=dict)


class Service(ABC):
    """One instance, whose whole state is in `folder`. As a context manager it starts, then is removed."""

    name: ClassVar[str]
    packages: ClassVar[tuple[Package, ...]]
    tools: ClassVar[tuple[Tool, ...]] = ()
    _scheme: ClassVar[str] = "http"

    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        self._process = Process(self.folder)

    @property
    @abstractmethod
    def exports(self) -> dict[str, str]:
        """The environment variables by which clients find this instance."""

    @abstractmethod
    def _launch(self) -> Launch: ...

    def _ready(self) -> bool:
        """Whether clients can do real work. A network error counts as not yet."""
        socket.create_connection((HOST, self.port())).close()
        return True

    def _prepare(self) -> None:  # noqa: B027
        """Runs before each start, once the files are written."""

    @property
    def pid(self) -> int | None:
        """None unless it is running."""
        return self._process.pid

    @property
    def log(self) -> str:
        """The output of the latest run."""
        return self._process.log.read_text(errors="replace")

    def port(self, purpose: str = "main") -> int:
        """Picked at first use and kept across restarts."""
        record = self.folder / "ports" / purpose
        if not record.exists():
            _write(record, str(free_port()))
        return int(record.read_text())

    def address(self, purpose: str = "main") -> str:
        return f"{HOST}:{self.port(purpose)}"

    @property
    def url(self) -> str:
        return f"{self._scheme}://{self.address()}"

    def start(self, *, wait: bool = True) -> None:
        """Installs and starts it. A running instance is left alone, unless its settings have changed."""
        install_all(self.packages, self.tools)
        launch = self._launch()
        record = self.folder / "settings.sha256"
        digest = hashlib.sha256(repr(launch).encode()).hexdigest()
        if self.pid and record.read_text() != digest:
            progress(f"the settings of {self.name} have changed")
            self.stop()
        if not self.pid:
            _write(record, digest)
            self._run(launch)
        if wait and launch.command:
            self._wait()

    def stop(self, *, kill: bool = False) -> None:
        """Sends SIGTERM, or SIGKILL, and waits for the end. Data and ports are kept for `start`."""
        self._process.stop(kill)

    def remove(self) -> None:
        """Kills it and deletes its folder."""
        self.stop(kill=True)
        if self.folder.exists():
            shutil.rmtree(self.folder)

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            # `__exit__` will not run. The folder stays, for its log.
            self.stop(kill=True)
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()

    def _run(self, launch: Launch) -> None:
        shutil.rmtree(self.folder / "etc", ignore_errors=True)
        for name, text in launch.etc.items():
            _write(self.folder / "etc" / name, text)
        self._prepare()
        if launch.command:
            progress(f"starting {self.name}")
            # The user's own AWS account must stay out of a test service's reach.
            inherited = {key: value for key, value in os.environ.items() if not key.startswith("AWS_")}
            self._process.spawn(launch.command, {**inherited, **aws.ACCOUNT, **launch.environment})

    def _wait(self) -> None:
        deadline = time.monotonic() + _START_TIMEOUT_S
        cause = ""
        while self.pid and time.monotonic() < deadline:
            try:
                if self._ready():
                    return
            except (OSError, HTTPException, ServiceError) as error:
                cause = f" ({error})"
            time.sleep(0.2)
        outcome = f"was not ready in {_START_TIMEOUT_S} s{cause}" if self.pid else "exited while starting"
        self.stop(kill=True)
        raise ServiceError(f"{self.name} {outcome}. {self._process.log} ends:\n{tail(self.log)}")


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
