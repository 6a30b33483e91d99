"""Starts the fusecl command, which is a program of its own inside the package."""

import os
import signal
import subprocess
import sys

from ._c import FOLDER


def main() -> None:
    if os.name == "nt":  # where execv returns to the shell at once
        sys.exit(subprocess.call([str(FOLDER / "fusecl.exe"), *sys.argv[1:]]))
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the command would inherit that.
    os.execv(FOLDER / "fusecl", ["fusecl", *sys.argv[1:]])


if __name__ == "__main__":
    main()
