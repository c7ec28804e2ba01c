"""Object stores that speak S3, and MinIO, the usual one."""

from urllib.error import HTTPError

from . import aws
from .packages import Conda
from .service import Launch, Service

_MINIO = Conda("minio", ("minio-server=2025.01.20.14.49.07",))


class ObjectStore(Service):
    """Starts with one bucket."""

    bucket = "metricsd"

    @property
    def exports(self) -> dict[str, str]:
        return {"AWS_ENDPOINT_URL": self.url, **aws.ACCOUNT, "S3_BUCKET": self.bucket}

    def _ready(self) -> bool:
        try:
            aws.s3_request("HEAD", self.address(), f"/{self.bucket}")
        except HTTPError:
            aws.s3_request("PUT", self.address(), f"/{self.bucket}")
        return True


class Minio(ObjectStore):
    name = "s3"
    packages = (_MINIO,)

    def _launch(self) -> Launch:
        options = ["--address", self.address(), "--certs-dir", "certs"]
        return Launch(
            [_MINIO.path / "bin/minio", "server", *options, "data"],
            environment={
                "MINIO_ROOT_USER": aws.ACCESS_KEY,
                "MINIO_ROOT_PASSWORD": aws.SECRET_KEY,
                "MINIO_UPDATE": "off",
                "MINIO_BROWSER": "off",
            },
        )
