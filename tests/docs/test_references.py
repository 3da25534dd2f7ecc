"""Whatever the manual refers to exists: pages, headings, files, names in the code, and error messages."""

import re
import unittest
from pathlib import Path

from manual import PAGES, ROOT, blocks_of, prose_of, read

PRODUCT_FOLDERS = ("include", "core", "plugins", "libs", "tools")
SOURCE_SUFFIXES = {".c", ".h", ".hpp", ".cpp", ".cl", ".cuh", ".py", ".sh", ".build", ".in"}
LANGUAGES = {"c", "cpp", "opencl", "console", "sh", "python", "cmake", "ini", "text", "mermaid"}


def sources_in(*folders: str) -> str:
    files = (file for folder in folders for file in (ROOT / folder).rglob("*") if file.suffix in SOURCE_SUFFIXES)
    return "\n".join(read(file) for file in files)


def anchors_of(page: Path) -> set[str]:
    """The anchors that GitHub makes of the page's headings."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.M)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


def links_of(page: Path) -> list[tuple[Path, str]]:
    """The file and the anchor of each relative link."""
    links = (link.partition("#") for link in re.findall(r"\]\(([^):]+)\)", prose_of(page)))
    return [((page.parent / file).resolve() if file else page, anchor) for file, _, anchor in links]


class References(unittest.TestCase):
    maxDiff = None

    def test_relative_links_lead_to_a_file_and_a_heading(self) -> None:
        broken = [
            f"{page.name}: {file}#{anchor}"
            for page in PAGES
            for file, anchor in links_of(page)
            if not file.exists() or (anchor and anchor not in anchors_of(file))
        ]
        self.assertEqual(broken, [])

    def test_the_readme_links_to_every_page(self) -> None:
        readme, *others = PAGES
        self.assertEqual(set(others) - {file for file, _ in links_of(readme)}, set())

    def test_paths_into_the_source_tree_exist(self) -> None:
        path = re.compile(rf"(?<![\w/.$-])(?:{'|'.join(PRODUCT_FOLDERS)}|tests|docs)/[\w./*-]*[\w/]")
        named = {(page.name, found) for page in PAGES for found in path.findall(read(page))}
        named = {entry for entry in named if entry[1].islower()}  # capitals mark a placeholder
        self.assertGreater(len(named), 0)
        self.assertEqual([entry for entry in sorted(named) if not any(ROOT.glob(entry[1]))], [])

    def test_names_exist_in_the_code(self) -> None:
        name = re.compile(r"(?<![\w:])(?:devbuf|DEVBUF|dvb)_\w*[^\W_]\b")  # not CMake's devbuf::targets
        known = set(name.findall(sources_in(*PRODUCT_FOLDERS, "tests")))
        named = {(page.name, found) for page in PAGES for found in name.findall(read(page))}
        self.assertGreater(len(named), 0)
        self.assertEqual([entry for entry in sorted(named) if entry[1] not in known], [])

    def test_troubleshooting_quotes_the_code(self) -> None:
        code = re.sub(r'"\s+"', "", sources_in(*PRODUCT_FOLDERS))  # joins the pieces of long string literals
        cells = re.findall(r"^\| (`.*?`) \|", read(ROOT / "docs/troubleshooting.md"), re.M)
        pieces = [
            piece.strip() for cell in cells for text in re.findall("`(.*?)`", cell) for piece in text.split("...")
        ]
        self.assertGreater(len(pieces), 0)
        self.assertEqual([piece for piece in pieces if piece not in code], [])

    def test_excerpts_are_in_their_files(self) -> None:
        for block in (block for page in PAGES for block in blocks_of(page) if block.note == "from"):
            remaining = iter(read(block.page.parent / block.argument).splitlines())
            missing = [line for line in block.text.splitlines() if line.strip() != "..." and line not in remaining]
            self.assertEqual(missing, [], str(block))

    def test_no_block_escapes_the_checks(self) -> None:
        unknown = [
            str(block)
            for page in PAGES
            for block in blocks_of(page)
            if block.language not in LANGUAGES or block.note not in (None, "given", "from", "file")
        ]
        self.assertEqual(unknown, [], "give each block a language; see docs/maintainers/testing.md")
        self.assertEqual([page.name for page in PAGES if "```" in prose_of(page)], [], "do not indent a code block")


if __name__ == "__main__":
    unittest.main()
