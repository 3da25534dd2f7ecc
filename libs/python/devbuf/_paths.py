"""Where the package's native files are."""

from pathlib import Path


def packaged(*parts: str) -> Path:
    """The path of a file of the package. In an editable install, it is not beside this module."""
    from importlib.resources import files

    return Path(str(files("devbuf").joinpath("/".join(parts))))


def get_include() -> str:
    """The folder to give a compiler, so that a plugin can include <devbuf/backend.h>."""
    return str(packaged("include", "devbuf", "backend.h").parents[1])
