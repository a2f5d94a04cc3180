import os
import subprocess
import sys

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from hybrid.nn.fused import simd
from hybrid.nn.fused.layout import filled_matrix, matrix
from hybrid.nn.fused.products import add_gradient, product


@numba.njit
def both_products(out, gradient, weight, inputs, columns):
    product(out, weight, inputs, columns)
    add_gradient(gradient, out, inputs, columns)


@numba.njit
def tanh_and_exp(values, columns):
    for k in range(0, columns, simd.LANES):
        simd.store(values, 0, k, simd.tanh(simd.load(values, 0, k)))
        simd.store(values, 1, k, simd.exp(simd.load(values, 1, k)))


@given(st.integers(1, 21), st.integers(1, 12), st.integers(1, 40) | st.integers(1100, 1700))
def test_products_agree_with_numpy_for_every_shape(rows, depth, columns):
    random = np.random.default_rng(0)
    weight, x = random.normal(size=(rows, depth)), random.normal(size=(depth, columns))
    out, gradient = matrix(rows, columns, "float64"), np.ones((rows, depth))
    both_products(out, gradient, weight, filled_matrix(x, "float64"), columns)
    assert_allclose(out[:, :columns], weight @ x, atol=1e-12)
    assert_allclose(gradient, 1 + weight @ x @ x.T, atol=1e-9)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_tanh_and_exp_are_accurate_to_a_few_last_places(dtype):
    sizes = np.geomspace(1e-20, 80, 20_000).astype(dtype)
    x = np.concatenate([sizes, -sizes, [0, np.nan]])
    values = filled_matrix(np.stack([x, x]), dtype)
    tanh_and_exp(values, len(x))
    assert_allclose(values[:, : len(x)], [np.tanh(x), np.exp(x)], rtol=4 * np.finfo(dtype).eps)


ADAM = """
import numpy as np
from hybrid.nn.fused.adam import adam_step
block = np.ones((4, 32), np.float32)
block[2:] = 0
adam_step(block, 1, 0.25, 0.0)
print(round(float(block[0, 0]), 4), len(adam_step.stats.cache_hits))
"""


def test_kernels_are_cached_outside_the_install_and_work_with_no_cache(tmp_path):
    def run(cache, **more):
        environment = {**os.environ, **more, "HYBRID_MIL_CACHE": str(cache), "NUMBA_CACHE_DIR": ""}
        return subprocess.check_output(
            [sys.executable, "-c", ADAM], env=environment, text=True
        ).split()

    assert [run(tmp_path), run(tmp_path)] == [["0.75", "0"], ["0.75", "1"]]
    assert list(tmp_path.rglob("adam*.nbc"))
    assert run(tmp_path, NUMBA_CPU_NAME="generic") == ["0.75", "0"]
    assert len(list(tmp_path.glob("kernels/*"))) == 2
    (tmp_path / "file").touch()
    assert run(tmp_path / "file" / "unwritable") == ["0.75", "0"]
