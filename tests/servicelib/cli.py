"""The `tests/services` command. Only `export` lines go to standard output, so it can be `eval`ed."""

import argparse
import shlex

from .registry import DEFAULT, SERVICES, down, install, up
from .support import ServiceError, progress


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tests/services",
        description="Runs real services for tests, on loopback.",
        epilog=f"names: {', '.join(SERVICES)}",
    )
    commands = parser.add_subparsers(dest="command", required=True)
    for command, count, summary in (
        ("up", "*", f"install, start and print exports (default: {' '.join(DEFAULT)})"),
        ("down", "*", "stop and remove data (default: all)"),
        ("install", "+", "install only"),
    ):
        commands.add_parser(command, help=summary).add_argument("names", nargs=count, metavar="NAME")
    return parser


def main() -> int:
    arguments = _parser().parse_args()
    try:
        if arguments.command == "up":
            for key, value in up(*arguments.names).items():
                print(f"export {key}={shlex.quote(value)}")
        elif arguments.command == "down":
            down(*arguments.names)
        else:
            install(*arguments.names)
    except (ServiceError, OSError) as error:
        progress(str(error))
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
