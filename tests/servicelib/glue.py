"""moto's imitation of AWS Glue. It keeps its catalog in memory, so a restart empties it."""

from . import aws
from .packages import Pip
from .service import Launch, Service
from .support import HOST

# moto's `server` extra would bring in the dependencies of every other AWS service.
_MOTO = Pip("moto", ("moto[glue]==5.2.5", "flask==3.1.2", "flask-cors==6.0.1"))


class Glue(Service):
    name = "glue"
    packages = (_MOTO,)

    @property
    def exports(self) -> dict[str, str]:
        return {"AWS_ENDPOINT_URL_GLUE": self.url, **aws.ACCOUNT}

    def _launch(self) -> Launch:
        return Launch([_MOTO.path / "bin/moto_server", "--host", HOST, "--port", str(self.port())])
