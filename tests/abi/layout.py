"""Prints the layout.def of today's public headers: each field, typedef and constant, as layout.c asserts them.

Usage: layout.py SOURCE [COMPILER OPTION...], where SOURCE includes the headers. clang supplies the names and types;
a program made from them prints the offsets and values.
"""

import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

PUBLIC_NAME = re.compile(r"devbuf_|DEVBUF_")
INTEGER_MACRO = re.compile(r"^#define (DEVBUF_(?!VERSION_)\w+) (?:[-(\d]|U?INT\d+_).*", re.MULTILINE)


def run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def constant(name: str) -> str:
    return f'printf("CONSTANT({name}, %#llxull)\\n", (unsigned long long)({name}));'


def struct_statements(record: dict[str, Any]) -> Iterator[str]:
    name = record["name"]
    fields = [node for node in record["inner"] if node["kind"] == "FieldDecl"]
    size_rule = "GROWS" if fields[0]["name"] == "struct_size" else "FIXED"
    yield f'printf("{size_rule}({name}, %zu)\\n", sizeof(struct {name}));'
    for field in fields:
        member, spelling = field["name"], field["type"]["qualType"]
        yield f'printf("FIELD({name}, {member}, %zu, {spelling})\\n", offsetof(struct {name}, {member}));'


def statements(declarations: list[dict[str, Any]]) -> Iterator[str]:
    for node in declarations:
        is_public = PUBLIC_NAME.match(node.get("name", ""))
        if node["kind"] == "EnumDecl":
            names = (item.get("name", "") for item in node.get("inner", []))
            yield from (constant(name) for name in names if PUBLIC_NAME.match(name))
        elif is_public and node["kind"] == "RecordDecl" and node.get("completeDefinition"):
            yield from struct_statements(node)
        elif is_public and node["kind"] == "TypedefDecl":
            spelling = node["type"]["qualType"]
            if spelling.split(" ")[-1] != node["name"]:
                yield f'puts("TYPEDEF({node["name"]}, {spelling})");'


def main(source: str, *options: str) -> None:
    unit = json.loads(run("clang", "-fsyntax-only", "-Xclang", "-ast-dump=json", source, *options))
    macros = sorted(INTEGER_MACRO.findall(run("clang", "-E", "-dM", source, *options)))
    body = [*statements(unit["inner"]), *map(constant, macros)]
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "layout.c")
        program.write_text("\n".join([Path(source).read_text(), "#include <stdio.h>", "int main(void) {", *body, "}"]))
        run("clang", program, "-o", program.with_suffix(""), *options)
        print("/* Written by tests/abi/check.sh --record. */")
        # A va_list parameter decays to a type that differs between processors.
        print(run(program.with_suffix("")).replace("struct __va_list_tag *", "va_list"), end="")


if __name__ == "__main__":
    main(*sys.argv[1:])
