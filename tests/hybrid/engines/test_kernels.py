import os
import subprocess
import sys

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special

from hybrid.engines.kernels import functions
from hybrid.engines.kernels.elementwise import transpose
from hybrid.engines.kernels.instructions import LANES
from hybrid.engines.kernels.jit import compiled
from hybrid.engines.kernels.layout import filled_matrix, matrix, panels
from hybrid.engines.kernels.products import add_gradient, product
from hybrid.engines.kernels.simd import load, store
from hybrid.engines.kernels.tape import Call, Tape


@given(st.integers(1, 21), st.integers(1, 12), st.integers(1, 40) | st.integers(1100, 1700))
def test_products_agree_with_numpy_for_every_shape(rows, depth, columns):
    random = np.random.default_rng(0)
    weight, x = random.normal(size=(rows, depth)), random.normal(size=(depth, columns))
    out, gradient = matrix(rows, columns, "float64"), np.ones((rows, depth))
    inputs = panels(filled_matrix(x, "float64"))
    Tape([Call(product, (out, weight, inputs)), Call(add_gradient, (gradient, out, inputs))]).play()
    assert_allclose(out[:, :columns], weight @ x, atol=1e-12)
    assert_allclose(gradient, 1 + weight @ x @ x.T, atol=1e-9)


@given(st.integers(1, 70), st.integers(1, 70))
def test_a_transposition_fills_its_padding_with_zeros_and_writes_no_further(rows, columns):
    values = np.random.default_rng(0).normal(size=(rows, columns))
    out = matrix(columns + 1, rows, "float64") + 7
    Tape([Call(transpose, (out[:-1], filled_matrix(values, "float64")))]).play()
    assert (out[:-1, :rows] == values.T).all()
    assert not out[:-1, rows:].any() and (out[-1] == 7).all()


@compiled
def elementary(values):
    for k in range(0, values.shape[1], LANES):
        store(values, 0, k, functions.tanh(load(values, 0, k)))
        store(values, 1, k, functions.exp(load(values, 1, k)))
        store(values, 2, k, functions.expm1(load(values, 2, k)))
        store(values, 3, k, functions.log(load(values, 3, k)))
        store(values, 4, k, functions.scaled_tail(load(values, 4, k)))


@numba.njit
def apply_elementary(values):
    elementary(values)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_elementary_functions_are_accurate_to_a_few_last_places(dtype):
    sizes = np.geomspace(1e-20, 80, 20_000)
    x = np.concatenate([sizes, -sizes, [0, np.nan]]).astype(dtype).astype(float)
    positive, near = np.where(x == 0, 1, abs(x)), x.clip(-9, 9)
    values = filled_matrix(np.stack([x, x, x, positive, near]), dtype)
    apply_elementary(values)
    computed, last_place = values[:, : len(x)], np.finfo(dtype).eps
    expected = [np.tanh(x), np.exp(x), np.expm1(x), np.log(positive)]
    assert_allclose(computed[:4], expected, rtol=4 * last_place)
    assert_allclose(
        computed[4], special.erfcx(abs(near) / 2**0.5) / 2, rtol=0, atol=40 * last_place
    )


ADAM = """
import numpy as np
from hybrid.engines.kernels import adam
from hybrid.engines.kernels import tape
block = np.ones((4, 32), np.float32)
block[2:] = 0
call = tape.Call(adam.adam_step, (block, np.array([0, 0.25]), 0.0))
tape.Tape([call]).play()
print(round(float(block[0, 0]), 4), tape._packed(call)[0].cache_hits)
"""


def test_kernels_are_cached_outside_the_install_and_work_with_no_cache(tmp_path):
    def run(cache, **more):
        environment = {**os.environ, **more, "HYBRID_MIL_CACHE": str(cache), "NUMBA_CACHE_DIR": ""}
        return subprocess.check_output(
            [sys.executable, "-c", ADAM], env=environment, text=True
        ).split()

    assert [run(tmp_path), run(tmp_path)] == [["0.75", "0"], ["0.75", "1"]]
    assert len(list(tmp_path.rglob("*.nbc"))) == 2  # Adam and the player, and no other kernel
    assert run(tmp_path, NUMBA_CPU_NAME="generic") == ["0.75", "0"]
    assert len(list(tmp_path.glob("kernels/*"))) == 2
    (tmp_path / "file").touch()
    assert run(tmp_path / "file" / "unwritable") == ["0.75", "0"]
