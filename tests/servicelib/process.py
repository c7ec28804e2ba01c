"""A detached process that a later command can find again."""

import fcntl
import os
import signal
import subprocess
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from .support import Command, ServiceError

_GRACE_S = 30


class Process:
    """The process inherits a lock on its pid file. A held lock proves that the pid was not reused."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._pid_file = folder / "pid"
        self.log = folder / "log"

    @property
    def pid(self) -> int | None:
        with suppress(FileNotFoundError), self._pid_file.open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return int(file.read() or 0) or None
        return None

    def spawn(self, command: Command, environment: Mapping[str, str]) -> None:
        # Readiness may be read from the log, so it holds this run only.
        with suppress(FileNotFoundError):
            self.log.replace(self.log.with_suffix(".previous"))
        with self._pid_file.open("w") as pid_file, self.log.open("w") as log:
            fcntl.flock(pid_file, fcntl.LOCK_EX)
            child = subprocess.Popen(
                command,
                cwd=self._folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[pid_file.fileno()],
                start_new_session=True,
            )
            pid_file.write(str(child.pid))
        # A test session outlives many children, which must not pile up as zombies.
        threading.Thread(target=child.wait, daemon=True).start()

    def stop(self, kill: bool) -> None:
        if not ((not kill and self._ends_on(signal.SIGTERM)) or self._ends_on(signal.SIGKILL)):
            raise ServiceError(f"process {self.pid} in {self._folder} survived SIGKILL")

    def _ends_on(self, number: signal.Signals) -> bool:
        if pid := self.pid:
            with suppress(ProcessLookupError):
                os.killpg(pid, number)
                os.killpg(pid, signal.SIGCONT)  # A test may have frozen it.
        deadline = time.monotonic() + _GRACE_S
        while self.pid and time.monotonic() < deadline:
            time.sleep(0.02)
        return self.pid is None
