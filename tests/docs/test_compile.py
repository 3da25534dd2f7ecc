"""The manual's C, C++ and OpenCL C blocks compile against the public headers.

The environment gives the compilers as CC and CXX, and the backends that are built as BACKENDS.
"""

import os
import shlex
import shutil
import subprocess
import unittest

from manual import ROOT, Block, blocks_in

HEADERS = ["stdlib.h", "unistd.h"] + [
    f"devbuf/{name}.h" for name in ("devbuf", "dlpack", "message", "onnxruntime", "weights", "compat/morapi")
]

# A backend's page also gets its driver's header.
DRIVER_HEADERS = {"cuda": "cuda.h", "opencl": "CL/cl.h", "vulkan": "devbuf/vulkan.h"}

# A fragment may leave a result for the reader to use.
FLAGS = ["-fsyntax-only", "-Wall", "-Werror", "-Wno-unused", f"-I{ROOT / 'include'}", "-DCL_TARGET_OPENCL_VERSION=120"]


def source_of(block: Block, headers: list[str]) -> str:
    code = f'#line {block.line} "{block.page}"\n{block.text}'
    if block.note == "given":
        code = f"void example({block.argument})\n{{\n{code}}}\n"
    return "".join(f"#include <{header}>\n" for header in headers) + code


class Compile(unittest.TestCase):
    def compile(self, language: str, command: list[str], headers: list[str]) -> None:
        # Other tests compile the files that these two kinds of block come from or go into.
        for block in (block for block in blocks_in(language) if block.note not in ("from", "file")):
            with self.subTest(str(block)):
                backend = block.page.stem
                if backend in DRIVER_HEADERS and backend not in os.environ["BACKENDS"].split():
                    self.skipTest(f"the {backend} plugin is not built")
                source = source_of(block, headers + ([DRIVER_HEADERS[backend]] if backend in DRIVER_HEADERS else []))
                result = subprocess.run([*command, *FLAGS, "-"], input=source, capture_output=True, text=True)
                self.assertEqual(result.returncode, 0, result.stderr)

    def test_c(self) -> None:
        self.compile("c", [*shlex.split(os.environ["CC"]), "-x", "c", "-std=gnu11"], HEADERS)

    @unittest.skipUnless(os.environ["CXX"], "there is no C++ compiler")
    def test_cpp(self) -> None:
        self.compile("cpp", [*shlex.split(os.environ["CXX"]), "-x", "c++", "-std=c++17"], ["devbuf/devbuf.hpp"])

    @unittest.skipUnless(shutil.which("clang"), "only clang compiles OpenCL C without a driver")
    def test_opencl_c(self) -> None:
        self.compile("opencl", ["clang", "-x", "cl", "-cl-std=CL1.2"], [])


if __name__ == "__main__":
    unittest.main()
