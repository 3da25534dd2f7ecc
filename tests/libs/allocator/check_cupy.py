"""Real CuPy on the hooks; needs a GPU. Usage: check_cupy.py LIBRARY"""

import sys
import unittest

import cupy
import numpy
from devbuf_allocator import Allocator

allocator = Allocator(sys.argv.pop())
allocator.use_in_cupy()


class CupyTest(unittest.TestCase):
    def test_arrays_come_from_the_pool(self) -> None:
        before = allocator.stats()["live_bytes"]
        array = cupy.ones(1 << 20, dtype=cupy.float32)
        self.assertEqual(allocator.stats()["live_bytes"], before + array.nbytes)
        self.assertEqual(cupy.get_default_memory_pool().total_bytes(), 0)
        del array
        self.assertEqual(allocator.stats()["live_bytes"], before)
        self.assertEqual(cupy.empty(0).size, 0)

    def test_two_streams_compute_what_numpy_does(self) -> None:
        streams = [cupy.cuda.Stream(non_blocking=True) for _ in range(2)]
        expected = [numpy.arange(1 << 20, dtype=numpy.int64) + i for i in range(2)]
        arrays = [cupy.asarray(start) for start in expected]
        cupy.cuda.Device().synchronize()
        firsts = list(arrays)  # made on the default stream, so they must outlive their use on the others
        for _ in range(50):
            for i, stream in enumerate(streams):
                with stream:
                    arrays[i] = (arrays[i] * 3 + 1) % 1000003
        cupy.cuda.Device().synchronize()
        del firsts
        for array, values in zip(arrays, expected, strict=True):
            for _ in range(50):
                values = (values * 3 + 1) % 1000003
            numpy.testing.assert_array_equal(array.get(), values)

    def test_running_out_raises(self) -> None:
        with self.assertRaisesRegex(MemoryError, "TiB"):
            cupy.empty(1 << 42, dtype=cupy.uint8)


unittest.main(verbosity=2)
