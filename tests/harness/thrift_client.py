"""A Python client that Apache Thrift generates from the agent's IDL."""

import importlib
import ssl
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from thrift.protocol.TBinaryProtocol import TBinaryProtocol
from thrift.protocol.TCompactProtocol import TCompactProtocol
from thrift.transport.TSocket import TSocket
from thrift.transport.TTransport import TBufferedTransport, TFramedTransport

from servicelib.thrift_compiler import generate

PROTOCOLS = {"binary": TBinaryProtocol, "compact": TCompactProtocol}
TRANSPORTS = {"framed": TFramedTransport, "buffered": TBufferedTransport}


class ThriftApi:
    def __init__(self, folder: Path) -> None:
        generate("py", folder)
        sys.path.append(str(folder))
        self.service: Any = importlib.import_module("metricsd.MetricsD")
        self.Event = self.service.Event
        self.Refused = self.service.Refused

    @contextmanager
    def connect(
        self,
        address: str,
        protocol: str = "binary",
        transport: str = "framed",
        tls: ssl.SSLContext | None = None,
    ) -> Iterator[Any]:
        host, port = address.split(":")
        socket = TSocket(host, int(port))
        socket.setTimeout(60_000)
        socket.open()
        if tls:
            socket.setHandle(tls.wrap_socket(socket.handle, server_hostname=host))
        with closing(socket):
            yield self.service.Client(PROTOCOLS[protocol](TRANSPORTS[transport](socket)))
