"""Apache Thrift's compiler, for clients that share no code with the agent."""

from pathlib import Path

from .packages import Conda, install_all
from .support import CHECKOUT, run

COMPILER = Conda("thrift", ("thrift-compiler=0.22.0",))


def generate(language: str, folder: Path) -> None:
    """Writes the code for the agent's IDL into `folder`."""
    install_all([COMPILER])
    folder.mkdir(parents=True, exist_ok=True)
    idl = CHECKOUT / "schemas/metricsd.thrift"
    run([COMPILER.path / "bin/thrift", "-strict", "--gen", language, "-out", folder, idl])
