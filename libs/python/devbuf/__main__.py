"""The devbuf command. The program lies inside the package, beside the libraries that it needs."""

import os
import signal
import sys

from ._env import built_parts
from ._paths import packaged


def main() -> None:
    program = packaged("bin", "devbuf")
    if not program.exists():
        sys.exit(f"devbuf was built without its command: {built_parts()['cli'].removeprefix('no: ')}")
    # Python ignores these, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    os.execv(program, ["devbuf", *sys.argv[1:]])


if __name__ == "__main__":
    main()
