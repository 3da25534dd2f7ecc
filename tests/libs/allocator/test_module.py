"""The Python module's own calls, which need neither framework. Usage: test_module.py LIBRARY"""

import ctypes
import sys
import time
import unittest

from devbuf_allocator import Allocator

LIBRARY = sys.argv.pop()


class ModuleTest(unittest.TestCase):
    def test_stats_follow_the_hooks_and_trim_gives_memory_back(self):
        allocator, hooks = Allocator(LIBRARY), ctypes.CDLL(LIBRARY)
        hooks.devbuf_cupy_malloc.restype = ctypes.c_void_p
        memory = ctypes.c_void_p(hooks.devbuf_cupy_malloc(None, ctypes.c_size_t(5000), 0))
        stats = allocator.stats()
        self.assertEqual((stats["live_bytes"], stats["live_blocks"], stats["backend_allocations"]), (5000, 1, 1))

        hooks.devbuf_cupy_free(None, memory, 0)
        deadline = time.monotonic() + 30
        while allocator.stats()["reserved_bytes"] and time.monotonic() < deadline:
            allocator.trim()
            time.sleep(0.001)
        stats = allocator.stats()
        self.assertEqual((stats["reserved_bytes"], stats["peak_live_bytes"]), (0, 5000))

    def test_a_missing_gpu_raises_with_the_reason(self):
        with self.assertRaisesRegex(RuntimeError, "99"):
            Allocator(LIBRARY).stats(99)


unittest.main()
