"""docs/python.md and the docstrings agree with the package."""

import inspect
import json
import re
from pathlib import Path

import devbuf
import manual
import pytest


@pytest.mark.parametrize("program", manual.PROGRAMS, ids=range(len(manual.PROGRAMS)))
def test_the_code_runs(program: str, tmp_path: Path) -> None:
    if missing := manual.missing_modules(program):
        pytest.skip(f"it needs {', '.join(missing)}")
    manual.run(program, tmp_path)


def test_a_program_can_turn_its_own_profile_on(tmp_path: Path) -> None:
    (program,) = (program for program in manual.PROGRAMS if "DEVBUF_PROFILE" in program)
    manual.run(program, tmp_path)
    assert "KV cache" in json.dumps(json.loads((tmp_path / "run.json").read_text()))


def test_every_function_and_member_is_on_the_page_and_has_help() -> None:
    words = {word for code in re.findall(r"`+([^`]+)`+", manual.PAGE) for word in re.findall(r"\w+", code)}
    exported = {name: getattr(devbuf, name) for name in devbuf.__all__}
    public = [(name, value) for name, value in exported.items() if inspect.isfunction(value)]
    for kind in exported.values():
        if inspect.isclass(kind) and not issubclass(kind, Exception | tuple):
            public += [(name, getattr(kind, name)) for name in dir(kind) if not name.startswith("_")]
    assert [name for name, _ in public if name not in words] == []
    assert [name for name, value in public if callable(value) and not value.__doc__] == []
