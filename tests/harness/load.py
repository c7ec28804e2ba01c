"""Posts events from another thread, and remembers which were acknowledged."""

import http.client
import itertools
import threading
import time
from typing import Self

from .programs import Agent, Local


class Load(threading.Thread):
    def __init__(
        self, receiver: Agent | Local, event_type: str = "load", batch: int = 50, pause: float = 0.01
    ) -> None:
        super().__init__()
        self.receiver = receiver
        self.event_type = event_type
        self.batch = batch
        self.pause = pause
        # By id, the `n` that was posted.
        self.acknowledged: dict[str, int] = {}
        self._stopping = threading.Event()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self.join()

    def run(self) -> None:
        numbers = itertools.count()
        while not self._stopping.wait(self.pause):
            batch = list(itertools.islice(numbers, self.batch))
            try:
                reply = self.receiver.post_lines(
                    self.event_type, (b'{"n":%d,"state":"ok"}' % n for n in batch)
                )
            except (OSError, http.client.HTTPException):
                time.sleep(0.05)
                continue
            if reply.status == 200:
                self.acknowledged.update(zip(reply.ids, batch, strict=True))
