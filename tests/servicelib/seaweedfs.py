"""SeaweedFS, a second opinion on S3's behaviour."""

from . import aws
from .packages import Conda
from .s3 import ObjectStore
from .service import Launch
from .support import HOST

_WEED = Conda("seaweedfs", ("seaweedfs=4.18",))


class SeaweedFs(ObjectStore):
    name = "seaweedfs"
    packages = (_WEED,)

    @property
    def exports(self) -> dict[str, str]:
        return {f"SEAWEEDFS_{key}": value for key, value in super().exports.items()}

    def _launch(self) -> Launch:
        # The credentials come from the environment that every service gets.
        options: dict[str, object] = {
            "dir": "data",
            "ip": HOST,
            "ip.bind": HOST,
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 1024,
            "volume.max": 100,
            "volume.preStopSeconds": 0,
            "filer.localSocket": "filer.sock",
            "s3": "true",
            "s3.localSocket": "s3.sock",
            "s3.port.iceberg": 0,
        }
        for part in ("master", "volume", "filer", "s3"):
            options[f"{part}.port"] = self.port("main" if part == "s3" else part)
            options[f"{part}.port.grpc"] = self.port(f"{part}-grpc")
        return Launch(
            [_WEED.path / "bin/weed", "server", *(f"-{key}={value}" for key, value in options.items())]
        )

    def _prepare(self) -> None:
        (self.folder / "data").mkdir(exist_ok=True)

    def _ready(self) -> bool:
        # Buckets work before the volume server has joined; objects do not.
        super()._ready()
        probe = f"/{self.bucket}/ready"
        aws.s3_request("PUT", self.address(), probe, bytes(4096))
        aws.s3_request("DELETE", self.address(), probe)
        return True
