"""Names each public header, declaration, field, enumerator and macro that has no comment, and fails if there is one.

Usage: check_reference.py XML_FOLDER, where the folder is Doxygen's. Its own warnings would not do: in version
1.9.4 they pass over enumerators, and over all of a header that has no @file comment.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element


def public_items(folder: Path) -> Iterator[tuple[Element, Element]]:
    """Gives each item with the element that holds its location, which for an enumerator is its enum."""
    for file in sorted(folder.glob("*.xml")):
        for compound in ElementTree.parse(file).iterfind("compounddef"):
            if compound.get("kind") in ("dir", "page") or compound.get("prot") == "private":
                continue
            yield compound, compound
            for member in compound.iterfind("sectiondef/memberdef"):
                if member.get("prot") != "private":
                    yield member, member
                    yield from ((value, member) for value in member.iterfind("enumvalue"))


def has_comment(item: Element) -> bool:
    parts = (*item.iterfind("briefdescription"), *item.iterfind("detaileddescription"))
    return any(text.strip() for part in parts for text in part.itertext())


def describe(item: Element, holder: Element) -> str:
    location = next(holder.iterfind("location"))
    name = item.findtext("name") or item.findtext("compoundname")
    return f"{location.get('file')}:{location.get('line', '1')}: {name} has no comment"


def main(folder: str) -> None:
    items = list(public_items(Path(folder)))
    if not items:
        sys.exit(f"{folder} describes no declarations")
    missing = [describe(item, holder) for item, holder in items if not has_comment(item)]
    if missing:
        sys.exit("\n".join(missing))
    print(f"All {len(items)} public items have a comment")


if __name__ == "__main__":
    main(*sys.argv[1:])
