"""The code of docs/python.md. Each block is a whole program. As a script, this runs all whose imports are installed."""

import ast
import re
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import devbuf
import numpy as np

PAGE = (Path(__file__).parents[3] / "docs" / "python.md").read_text(encoding="utf-8")
PROGRAMS: list[str] = re.findall(r"^```python\n(.*?)^```$", PAGE, re.MULTILINE | re.DOTALL)


def missing_modules(program: str) -> list[str]:
    imports = [node for node in ast.parse(program).body if isinstance(node, ast.Import)]
    return [alias.name for node in imports for alias in node.names if find_spec(alias.name) is None]


def run(program: str, folder: Path) -> None:
    layer = {"weight": np.ones((4, 8), np.float32), "bias": np.ones(4, np.float32)}
    devbuf.save_file(layer, folder / "model.safetensors")
    (folder / "program.py").write_text(program)
    subprocess.run([sys.executable, "program.py"], check=True, timeout=120, cwd=folder)


def main() -> None:
    for program in PROGRAMS:
        if missing := missing_modules(program):
            print(f"Skipped a program that needs {', '.join(missing)}")
            continue
        with tempfile.TemporaryDirectory() as folder:
            run(program, Path(folder))


if __name__ == "__main__":
    main()
