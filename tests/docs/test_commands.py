"""The manual's shell blocks: sessions print what their page shows, and other commands have the options that they name.

The environment gives the build folder as BUILD.
"""

import os
import re
import subprocess
import tempfile
import unittest
from functools import cache
from pathlib import Path

from manual import ROOT, blocks_in, blocks_of, wildcard_pattern

BUILD = Path(os.environ["BUILD"])
DEVBUF = BUILD / "tools/cli/devbuf"
TUTORIAL = ROOT / "docs/tutorial.md"


@cache
def help_of(subcommand: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run([DEVBUF, subcommand, "--help"], capture_output=True, text=True)


def steps_of(page: Path) -> list[tuple[str, str]]:
    """Each command of the page's session, with the output that the page shows. Saving a block is a command too."""
    steps = []
    for block in blocks_of(page):
        if block.note == "file":
            steps.append((f"cat >> {block.argument} <<'END_OF_BLOCK'\n{block.text}END_OF_BLOCK", ""))
        elif block.language == "console":
            steps += re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block.text, re.M)
    return steps


class Session(unittest.TestCase):
    def follow(self, page: Path, environment: dict[str, str]) -> None:
        steps = steps_of(page)
        self.assertGreater(len(steps), 0)
        with tempfile.TemporaryDirectory() as folder:
            # The reader has built into build/. Links stand in for that, so that the session writes only here.
            Path(folder, "build").mkdir()
            for name in ("core", "meson-uninstalled", "tools"):
                Path(folder, "build", name).symlink_to(BUILD / name)
            script = "exec 2>&1\n" + "".join(f"{command}\nprintf '\\0'\n" for command, _ in steps)
            shell = subprocess.run(["bash", "-c", script], cwd=folder, env=environment, capture_output=True, text=True)
        outputs = shell.stdout.split("\0")[:-1]
        self.assertEqual(len(outputs), len(steps), shell.stdout + shell.stderr)
        for (command, shown), output in zip(steps, outputs, strict=True):
            if not re.fullmatch(wildcard_pattern(shown), output):
                self.fail(f"{page.name}: `{command}` printed:\n{output}\nThe page shows:\n{shown}")


class Tutorial(Session):
    def test_the_tutorial_works_word_for_word(self) -> None:
        self.follow(TUTORIAL, dict(os.environ))


class OtherPages(Session):
    def test_sessions_print_what_their_page_shows(self) -> None:
        for page in {block.page for block in blocks_in("console")} - {TUTORIAL}:
            self.follow(page, os.environ | {"PATH": f"{DEVBUF.parent}:{os.environ['PATH']}"})

    def test_other_commands_parse_and_their_options_exist(self) -> None:
        for block in blocks_in("sh"):
            with self.subTest(str(block)):
                parsed = subprocess.run(["bash", "-n"], input=block.text, capture_output=True, text=True)
                self.assertEqual(parsed.returncode, 0, parsed.stderr)
                for subcommand, arguments in re.findall(r"(?:^|/)devbuf ([a-z]+)([^#&|\n]*)", block.text, re.M):
                    usage = help_of(subcommand)
                    self.assertEqual(usage.returncode, 0, usage.stderr)
                    options = re.compile(r"(?<!\S)--[\w-]+")
                    self.assertEqual(set(options.findall(arguments)) - set(options.findall(usage.stdout)), set())


if __name__ == "__main__":
    unittest.main()
