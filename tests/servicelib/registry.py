"""The shared set of services, by name."""

import os
from pathlib import Path

from .kafka import Kafka
from .packages import install_all
from .s3 import Minio
from .service import Service
from .support import CHECKOUT, ServiceError, locked
from .trino import Trino

SERVICES: dict[str, type[Service]] = {kind.name: kind for kind in (Kafka, Minio, Trino)}
DEFAULT = ("kafka", "s3")


def _state() -> Path:
    return Path(os.environ.get("METRICSD_TEST_STATE") or CHECKOUT / "target/services")


def _kind(name: str) -> type[Service]:
    if name not in SERVICES:
        raise ServiceError(f"unknown service `{name}`; choose from {', '.join(SERVICES)}")
    return SERVICES[name]


def shared(name: str) -> Service:
    """The instance that `up` and `down` act on."""
    return _kind(name)(_state() / name)


def install(*names: str) -> None:
    kinds = [_kind(name) for name in names]
    install_all(
        [package for kind in kinds for package in kind.packages],
        [tool for kind in kinds for tool in kind.tools],
    )


def up(*names: str) -> dict[str, str]:
    """Starts what is not yet running, and returns the exports."""
    names = names or DEFAULT
    install(*names)
    exports: dict[str, str] = {}
    with locked(_state() / "lock"):
        for service in map(shared, names):
            service.start()
            exports |= service.exports
    return exports


def down(*names: str) -> None:
    """Stops the named services, or all, and removes their data."""
    services = [shared(name) for name in names or SERVICES]
    with locked(_state() / "lock"):
        for service in services:
            service.remove()
