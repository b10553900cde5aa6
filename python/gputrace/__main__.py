"""Sets gputrace up for Jupyter. For everything else, see `gputrace --help`."""

import argparse

from . import _kernel
from ._reader import Error


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m gputrace", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    install = commands.add_parser("install-kernel", help="add a traced kernel for this Python")
    install.add_argument("--name", default="gputrace", help="for Jupyter's own use (default: %(default)s)")
    install.add_argument("--display-name", default="Python (gputrace)", help="in its menus (default: %(default)s)")
    install.add_argument("--sys-prefix", action="store_true", help="for this environment's Jupyter, not this user's")
    commands.add_parser("start-kernel", help="what Jupyter runs").add_argument("connection_file")
    arguments = parser.parse_args()
    try:
        if arguments.command == "start-kernel":
            _kernel.start(arguments.connection_file)
        folder = _kernel.install(arguments.name, arguments.display_name, arguments.sys_prefix)
    except Error as error:
        parser.exit(2, f"gputrace: {error}\n")
    print(f'Installed in {folder}. Choose the kernel "{arguments.display_name}" in your notebook.')


if __name__ == "__main__":
    main()
