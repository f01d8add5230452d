"""The kernel decorators."""

import numpy as np

from shapeseek.core.arrays import count_bits, kernel


def test_kernel_that_calls_another_kernel_compiles(tmp_path, monkeypatch):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))

    @kernel
    def count_twice(word):
        return 2 * count_bits(word)

    assert count_twice(np.uint64(7)) == 6
