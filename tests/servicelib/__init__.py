"""Real services for tests, on loopback. See docs/services.md."""

from .kafka import Kafka
from .registry import down, install, shared, up
from .s3 import Minio
from .service import Service
from .support import ServiceError, free_port
from .trino import Trino

__all__ = [
    "Kafka",
    "Minio",
    "Service",
    "ServiceError",
    "Trino",
    "down",
    "free_port",
    "install",
    "shared",
    "up",
]
