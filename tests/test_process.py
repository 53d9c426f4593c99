import gc
import json
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_info, threadpool_limits

import bayeskme as bk
from bayeskme.compute.underflow import AllowsUnderflow

NEW_PROCESS = """
import json, sys, warnings
import matplotlib, numpy as np

def state():
    style = {k: str(matplotlib.rcParams[k]) for k in matplotlib.rcParams if k != "backend"}
    return list(warnings.filters), np.random.get_state()[1].tolist(), style

warnings.simplefilter("error", UserWarning)
before = state()
import bayeskme as bk
import jax, pandas as pd
assert "arviz" not in sys.modules and state() == before
rows = pd.read_json("rows.json", precise_float=True)
fit, loaded = bk.embed(rows, estimator="bayes", seed=5), bk.load("post.bkme")
fit.plot(), fit.to_arviz(rows), bk.compare(rows[:5], estimators=["rkme", "empirical"]).plot()
assert state() == before and not jax.config.jax_enable_x64
found = [np.vstack([p(rows), *p.interval(rows), p.draws(1)[0](rows)]) for p in (fit, loaded)]
print(json.dumps(np.array(found).tolist()))
"""


@pytest.mark.slow
def test_a_new_process_repeats_and_loads_a_fit_and_keeps_its_state(python, tmp_path, penguins):
    penguins.to_json(tmp_path / "rows.json")
    rows = pd.read_json(tmp_path / "rows.json", precise_float=True)
    post = bk.embed(rows, estimator="bayes", seed=5)
    post.save(tmp_path / "post.bkme")
    expected = np.vstack([post(rows), *post.interval(rows), post.draws(1)[0](rows)])
    for found in json.loads(python("-c", NEW_PROCESS)):
        assert_allclose(found, expected, rtol=1e-9)


@pytest.mark.slow
def test_numpyro_is_whole_when_arviz_was_imported_first(python):
    python("-c", "import arviz, bayeskme, numpyro; numpyro.distributions.distribution")


def test_results_are_float64_under_either_setting_of_x64(X):
    values = []
    for enabled in (False, True):
        with jax.enable_x64(enabled):
            values.append(bk.embed(X)(X))
            assert jax.config.jax_enable_x64 == enabled
    assert values[0].dtype == np.float64 and (values[0] == values[1]).all()


def test_concurrent_fits_leave_the_blas_threads_as_they_were(X):
    with threadpool_limits(2, user_api="blas"), ThreadPoolExecutor(3) as pool:
        before = threadpool_info()
        list(pool.map(bk.embed, [X] * 6))
        assert threadpool_info() == before


@pytest.mark.slow
def test_repeated_fits_keep_memory_flat(rng):
    def memory_after(fits):
        for _ in range(fits):
            bk.embed(rng.normal(size=(5, 2))).radius()
        gc.collect()
        return tracemalloc.get_traced_memory()[0], len(jax.live_arrays())

    memory_after(1)
    tracemalloc.start()
    (early, arrays), (late, later_arrays) = memory_after(5), memory_after(20)
    tracemalloc.stop()
    assert late - early < 500_000 and later_arrays <= arrays


def test_underflow_is_allowed_inside_a_call_and_nowhere_else():
    class Tiny(AllowsUnderflow):
        def __call__(self):
            return np.exp(np.array(-1e4))

        @property
        def value(self):
            return np.exp(np.array(-1e4))

    with np.errstate(all="raise"):
        assert Tiny()() == Tiny().value == 0
        assert np.geterr()["under"] == "raise"


FORKED = """
import multiprocessing, warnings
import numpy as np, bayeskme as bk

CALLS = [
    lambda: kernel(rows),
    lambda: bk.jax.mmd_squared(rows, rows, kernel),
    lambda: bk.jax.hsic(rows, rows, kernel, kernel),
    lambda: bk.jax.KernelMean.from_points(rows, kernel=kernel),
    lambda: bk.embed(rows).to_jax(),
    lambda: mean(rows),
    lambda: mean.inner(mean),
]

def refusal(number):
    try:
        CALLS[number]()
    except bk.InputError as error:
        return str(error)

warnings.simplefilter("ignore")
rows, kernel = np.arange(9.0), bk.kernels.Gaussian(1.0)
mean = bk.jax.KernelMean.from_points(rows, kernel=kernel)
expected = bk.embed(rows).norm()
with multiprocessing.get_context("fork").Pool(1) as pool:
    assert pool.apply_async(bk.embed, [rows]).get(60).norm() == expected
    assert all("spawn" in each for each in pool.map_async(refusal, range(len(CALLS))).get(60))
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux forks its workers.")
def test_a_forked_worker_does_small_fits_and_is_told_to_spawn_for_jax(python):
    python("-c", FORKED)


START_METHOD = """
import multiprocessing, threading
import numpy as np, bayeskme as bk

rows = np.arange(9.0)
bk.embed(rows), bk.mmd_test(rows, rows, progress=True), bk.learn.HSICSelector()
assert threading.active_count() == 1
multiprocessing.set_start_method("spawn")
"""


@pytest.mark.slow
def test_calls_leave_the_start_method_open_and_no_thread_running(python):
    python("-c", START_METHOD)


DRAWING_MEANWHILE = """
import threading, time
import numpy as np

def draw():
    while not done.is_set():
        drawn.append(np.random.rand())
        time.sleep(0.001)

np.random.seed(0)
drawn, done = [], threading.Event()
thread = threading.Thread(target=draw, daemon=True)
thread.start()
import bayeskme as bk
bk.learn, bk.graphical, bk.mmd
done.set(), thread.join()
assert [*drawn, np.random.rand()] == np.random.RandomState(0).rand(len(drawn) + 1).tolist()
"""


@pytest.mark.slow
def test_importing_leaves_another_threads_random_numbers_alone(python):
    python("-c", DRAWING_MEANWHILE)


SECOND_DEVICE = """
import pickle, sys
import jax, numpy as np
jax.config.update("jax_num_cpu_devices", 2)
import bayeskme as bk
from bayeskme.compute import devices, threads

rows = np.random.default_rng(0).normal(size=(3000, 2))
bk.embed(rows[:50])
heavy = ["scipy.stats", "scipy.optimize", "scipy.spatial", "sklearn", "matplotlib", "arviz"]
assert not [name for name in heavy if name in sys.modules]

threads.cores = lambda: 2
used, wait, second = set(), jax.block_until_ready, jax.devices()[1]
jax.block_until_ready = lambda parts: used.update(parts.rows.devices()) or wait(parts)
with jax.default_device(second):
    bk.Embedding.from_points(rows, kernel=bk.kernels.Gaussian(1.0)).norm()
    for_worker = pickle.dumps(devices.carrying_device(devices.current))
assert used == {second} and pickle.loads(for_worker)() == second
x = jax.device_put(rows[:9], second)
assert bk.jax.mmd_squared(x, rows[9:20], bk.kernels.Linear()).devices() == {second}
"""


@pytest.mark.slow
def test_the_first_fit_loads_little_and_the_default_device_reaches_threads_and_workers(python):
    python("-c", SECOND_DEVICE)
