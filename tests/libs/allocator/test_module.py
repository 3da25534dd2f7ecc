"""The Python module's own calls, which need neither framework. Usage: test_module.py LIBRARY"""

import ctypes
import signal
import subprocess
import sys
import tempfile
import unittest

from devbuf_allocator import Allocator

LIBRARY = sys.argv.pop()


class ModuleTest(unittest.TestCase):
    def test_stats_follow_the_hooks_and_trim_gives_memory_back(self) -> None:
        allocator, hooks = Allocator(LIBRARY), ctypes.CDLL(LIBRARY)
        hooks.devbuf_cupy_malloc.restype = ctypes.c_void_p
        memory = ctypes.c_void_p(hooks.devbuf_cupy_malloc(None, ctypes.c_size_t(5000), 0))
        stats = allocator.stats()
        self.assertEqual((stats["live_bytes"], stats["live_blocks"], stats["backend_allocations"]), (5000, 1, 1))

        hooks.devbuf_cupy_free(None, memory, 0)
        allocator.trim()
        stats = allocator.stats()
        self.assertEqual((stats["reserved_bytes"], stats["peak_live_bytes"]), (0, 5000))

    def test_a_tag_sleeps_with_each_kind_of_backup_and_mistakes_are_named(self) -> None:
        allocator, hooks = Allocator(LIBRARY), ctypes.CDLL(LIBRARY)
        with allocator.tagged("poids é"):
            with allocator.tagged("inner"):
                hooks.devbuf_cupy_malloc(None, ctypes.c_size_t(100), 0)
            hooks.devbuf_cupy_malloc(None, ctypes.c_size_t(5000), 0)
        self.assertEqual([allocator.stats(tag=tag)["live_bytes"] for tag in ("poids é", "inner")], [5000, 100])
        with tempfile.TemporaryDirectory() as folder:
            for options in ({}, {"discard": True}, {"folder": folder}):
                allocator.sleep("poids é", **options)
                self.assertEqual(allocator.stats(tag="poids é")["reserved_bytes"], 0)
                allocator.wake("poids é")
                self.assertGreaterEqual(allocator.stats(tag="poids é")["reserved_bytes"], 5000)
        with self.assertRaises(FileNotFoundError):
            allocator.sleep("inner", folder=folder)
        with self.assertRaisesRegex(ValueError, "nothing has been allocated with the tag 'iner'"):
            allocator.sleep("iner")
        with self.assertRaisesRegex(RuntimeError, "empty"), allocator.tagged(""):
            pass

    def test_a_missing_gpu_raises_with_the_reason(self) -> None:
        with self.assertRaisesRegex(RuntimeError, "99"):
            Allocator(LIBRARY).stats(99)

    def test_running_out_throws_where_there_is_a_cpp_runtime(self) -> None:
        # Python cannot catch the exception, so the C++ runtime prints it and aborts.
        program = (
            "import ctypes, resource, sys; resource.setrlimit(resource.RLIMIT_CORE, (0, 0));"
            "ctypes.CDLL('libstdc++.so.6');"
            "ctypes.CDLL(sys.argv[1]).devbuf_torch_malloc_or_throw(ctypes.c_size_t(1 << 40), 0, None)"
        )
        ended = subprocess.run([sys.executable, "-c", program, LIBRARY], capture_output=True, text=True, check=False)
        self.assertEqual(ended.returncode, -signal.SIGABRT)
        self.assertRegex(ended.stderr, r"std::runtime_error'\s+what\(\):\s+CUDA out of memory\. devbuf: .*1\.0 TiB")


unittest.main()
