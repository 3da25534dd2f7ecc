"""Checks the include rule of docs/maintainers/architecture.md, and that no files of one folder of core/ depend on
each other in a circle.

Usage: python3 tools/check_includes.py [ROOT]
"""

import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# A folder of core/ may include only itself and the folders before it.
CORE_LAYERS = [
    "support",
    "base",
    "profile",
    "condition",
    "registry",
    "device",
    "buffer",
    "transfer",
    "queue",
    "pool",
    "share",
    "dlpack",
]

# The private headers that a part outside core/ may include, besides its own and those of core/support.
SHARED_HEADERS = {
    "libs/server": ["libs/weights", "plugins/remote"],  # the other ends of its two protocols
    "libs/weights": ["plugins/remote"],  # a holder's socket has the rules of a server's
    "tools/cli": ["libs/server", "libs/weights", "plugins/remote", "tools/conformance"],  # its subcommands
    "tools/conformance": ["tools/cli"],
}

SOURCE_FOLDERS = ["core", "plugins", "libs", "tools"]
INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)


def includes(root: Path, source: Path) -> Iterator[Path]:
    """Yields the project's private headers that `source` includes. All paths are relative to `root`."""
    for name in INCLUDE.findall((root / source).read_text(encoding="utf-8")):
        for folder in [source.parent, *map(Path, SOURCE_FOLDERS)]:
            header = (root / folder / name).resolve()
            if header.is_file() and header.is_relative_to(root):
                yield header.relative_to(root)
                break


def part_of(path: Path) -> str:
    return "/".join(path.parts[:2])


def allowed_parts(part: str) -> list[str]:
    layers = [f"core/{layer}" for layer in CORE_LAYERS]
    if part in layers:
        return layers[: layers.index(part) + 1]
    return [part, "core/support", *SHARED_HEADERS.get(part, [])]


def problems(root: Path) -> Iterator[str]:
    # A source file and its header count as one module.
    modules: dict[Path, set[Path]] = {}
    for folder in SOURCE_FOLDERS:
        for source in sorted(path.relative_to(root) for path in (root / folder).rglob("*.[ch]")):
            for header in includes(root, source):
                if part_of(header) not in allowed_parts(part_of(source)):
                    yield f"{source}: {part_of(source)} may not include {header}"
                elif folder == "core" and header.stem != source.stem:
                    modules.setdefault(source.with_suffix(""), set()).add(header.with_suffix(""))
    try:
        graphlib.TopologicalSorter(modules).prepare()
    except graphlib.CycleError as error:
        yield "these include each other in a circle: " + " <- ".join(map(str, error.args[1]))


def main() -> int:
    root = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent.parent
    found = list(problems(root.resolve()))
    for problem in found:
        print(problem, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
