import os
import platform
import subprocess
import sys

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gputex.backends.compiling import pointer
from gputex.backends.cpu.networks import PART, sort, sorting_network


@numba.njit
def sort_lanes(values, network):
    sort(pointer(values, 0), pointer(network, 0), len(network))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("size", [2, 9, 121])
def test_ties_infinities_and_tiny_values_are_sorted(dtype, size):
    limits = np.finfo(dtype)
    kinds = [-np.inf, limits.min, -1.5, -0.0, 0.0, limits.smallest_subnormal, 1, limits.max, np.inf]
    values = np.random.default_rng(size).choice(np.array(kinds, dtype), (size, PART))
    expected = np.sort(values, axis=0)
    sort_lanes(values, sorting_network(size))
    assert_array_equal(values, expected)


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="the instructions are x86's")
def test_the_network_has_no_masked_store_under_avx2():
    code = f"""
import runpy, numba
kernel = runpy.run_path({__file__!r})["sort_lanes"]
kernel.compile((numba.float32[:, ::1], numba.uint16[:, ::1]))
print(kernel.inspect_asm(kernel.signatures[0]))
"""
    environment = os.environ | {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2"}
    assembly = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert "vmaxps" in assembly
    assert "maskmov" not in assembly
