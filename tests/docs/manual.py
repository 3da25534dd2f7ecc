"""Reads the manual's pages and their code blocks. docs/maintainers/testing.md says how each block is checked."""

import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]

_BLOCK = re.compile(
    r"^(?:<!-- (?P<note>\w+): (?P<argument>[^\n]*) -->\n)?```(?P<language>\w*)\n(?P<text>.*?)^```$", re.M | re.S
)


@dataclass(frozen=True)
class Block:
    page: Path
    line: int  # of the block's first line of code
    language: str
    text: str
    note: str | None  # the word in a comment such as <!-- given: int size --> just before the block
    argument: str

    def __str__(self) -> str:
        return f"{self.page.relative_to(ROOT)}:{self.line}"


def read(file: Path) -> str:
    return file.read_text(encoding="utf-8", errors="replace")


def blocks_of(page: Path) -> list[Block]:
    text = read(page)
    return [
        Block(page, text.count("\n", 0, found.start("text")) + 1, *found.group("language", "text", "note", "argument"))
        for found in _BLOCK.finditer(text)
    ]


def prose_of(page: Path) -> str:
    return _BLOCK.sub("", read(page))


def blocks_in(*languages: str) -> list[Block]:
    """Every block in these languages. Finding none is an error, so that no test passes by checking nothing."""
    blocks = [block for page in PAGES for block in blocks_of(page) if block.language in languages]
    if not blocks:
        raise LookupError(f"the manual has no block in {languages}")
    return blocks


def wildcard_pattern(text: str) -> str:
    """A regular expression for `text`, in which "..." stands for anything."""
    return "(?s:.*?)".join(re.escape(part) for part in text.split("..."))
