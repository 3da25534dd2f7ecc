"""The manual's Python blocks parse, and their calls of the package fit its signatures.

This test does not run them, because most need PyTorch or a GPU.
"""

import ast
import inspect
import unittest

import devbuf
from devbuf.allocator import Allocator
from manual import blocks_in

# What the pages mean by each name.
OWNERS = {
    "devbuf": devbuf,
    "allocator": Allocator,
    "device": devbuf.Device,
    "file": devbuf.Model,
    "queue": devbuf.Queue,
    "request": devbuf.Request,
}


class Calls(unittest.TestCase):
    def test_calls_fit_their_signatures(self) -> None:
        checked = 0
        for block in blocks_in("python"):
            for node in ast.walk(ast.parse(block.text, str(block))):
                match node:
                    case ast.Call(ast.Attribute(ast.Name(owner), name), arguments, keywords) if owner in OWNERS:
                        with self.subTest(f"{block}: {ast.unparse(node)}"):
                            instance = [None] if inspect.isclass(OWNERS[owner]) else []
                            signature = inspect.signature(getattr(OWNERS[owner], name))
                            signature.bind(*instance, *arguments, **{keyword.arg: None for keyword in keywords})
                        checked += 1
        self.assertGreater(checked, 0)


if __name__ == "__main__":
    unittest.main()
