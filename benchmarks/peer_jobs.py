"""What `peers.call` runs in a new process. Each job imports its own library, as no environment
has them all. A job's name starts with that library's.
"""

import json
import resource
import sys
import time
import warnings
from functools import partial

import clock
import numpy as np


def floor(X, Y, sigma):
    """One matrix product and one exp for each distinct pair of the pooled rows, in the cache."""
    left, right, tile = X[:256] / sigma, -np.abs(Y[:256].T) / sigma, np.empty((256, 256))
    for _ in range((len(X) + len(Y)) ** 2 // 2 // tile.size):
        np.exp(np.matmul(left, right, out=tile), out=tile)


def _frouros_detector(X, sigma, **options):
    from frouros.detectors.data_drift import MMD
    from frouros.utils.kernels import rbf_kernel

    detector = MMD(kernel=partial(rbf_kernel, sigma=float(sigma)), chunk_size=1000, **options)
    detector.fit(X=X)
    return detector


def frouros_mmd(X, Y, sigma):
    return float(_frouros_detector(X, sigma).compare(X=Y)[0].distance)


def frouros_test(X, Y, sigma, permutations):
    from frouros.callbacks.batch import PermutationTestDistanceBased

    test = PermutationTestDistanceBased(int(permutations), num_jobs=clock.cores(), random_state=0)
    return float(_frouros_detector(X, sigma, callbacks=[test]).compare(X=Y)[0].distance)


def coreax_mmd(X, Y, sigma):
    import jax

    jax.config.update("jax_enable_x64", True)
    from coreax import Data
    from coreax.kernels import SquaredExponentialKernel
    from coreax.metrics import MMD

    measure = MMD(SquaredExponentialKernel(length_scale=float(sigma)))
    return float(measure.compute(Data(X), Data(Y), block_size=1000)) ** 2


def sklearn_mmd(X, Y, sigma):
    from sklearn.metrics.pairwise import rbf_kernel

    def total(A, B):
        rows, columns = (np.array_split(Z, -(-len(Z) // 1000)) for Z in (A, B))
        return sum(rbf_kernel(a, b, gamma=0.5 / sigma**2).sum() for a in rows for b in columns)

    within = sum((total(Z, Z) - len(Z)) / (len(Z) * (len(Z) - 1)) for Z in (X, Y))
    return within - 2 * total(X, Y) / (len(X) * len(Y))


def numpy_test(X, Y, sigma, permutations):
    """For samples of equal size."""
    Z, n = np.vstack([X, Y]) / sigma, len(X)
    halves = (Z**2).sum(axis=1) / 2
    K = np.exp(Z @ Z.T - halves[:, None] - halves)
    np.fill_diagonal(K, 0)
    signs = np.tile(np.repeat([1.0, -1.0], n), (permutations + 1, 1))
    np.random.default_rng(0).permuted(signs[1:], axis=1, out=signs[1:])
    signed = np.einsum("ti,ti->t", signs @ K, signs)
    return ((K.sum() + signed) / (2 * n * (n - 1)) - (K.sum() - signed) / (2 * n**2))[0]


def hyppo_test(X, Y, sigma, permutations, paired=False):
    from hyppo.independence import Hsic
    from hyppo.ksample import MMD

    test = (Hsic if paired else MMD)(gamma=0.5 / float(sigma) ** 2)
    return float(test.test(X, Y, reps=int(permutations), workers=clock.cores(), auto=False).pvalue)


def hyppo_pvalues(**arrays):
    """For arrays that come in pairs."""
    from hyppo.independence import Dcorr, Hsic

    tables = list(arrays.values())
    pairs = list(zip(tables[::2], tables[1::2], strict=True))
    return {
        test.__name__: [float(test().test(X, Y, random_state=0).pvalue) for X, Y in pairs]
        for test in (Dcorr, Hsic)
    }


def our_answer(request):
    import pkgutil

    import threadpoolctl

    function, arguments = json.loads(str(request))
    with threadpoolctl.threadpool_limits(1):
        return pkgutil.resolve_name(function)(*arguments)


def our_seconds(repeats, seed):
    import release_jobs

    return release_jobs.seconds(int(repeats), int(seed))


def our_estimates(suite, repeats, seed):
    import draws

    return draws.estimates(str(suite), int(repeats), int(seed))


def our_resolution(family, repeats, seed):
    import resolution

    return resolution.figures(str(family), int(repeats), int(seed))


def our_scaling(rows, paired):
    import bayeskme as bk

    X, Y = np.random.default_rng(0).normal(size=(2, int(rows), 10))
    test = bk.hsic_test if paired else bk.mmd_test
    test(X[:5000], Y[:5000])
    return clock.in_turns({"test": lambda: test(X, Y)}, 1)["test"]


def _power(rejects, rows, shift, trials):
    """The share rejected, and the median seconds of a test, on the same samples for every test."""
    found, seconds = [], []
    for trial in range(trials):
        X, Y = np.random.default_rng(trial).normal(size=(2, rows, 10))
        Y[:, 0] += shift
        start = clock.now()
        found.append(bool(rejects(X, Y, trial)))
        seconds.append(clock.now() - start)
    return np.mean(found), np.median(seconds)


def goodpoints_power(sigma, effort, **problem):
    from goodpoints.ctt import ctt

    def rejects(X, Y, seed):
        options = {"lam": 2**0.5 * float(sigma), "null_seed": seed, "statistic_seed": seed}
        return ctt(X, Y, int(effort), **options).rejects

    return _power(rejects, **problem)


def our_power(sigma, effort, **problem):
    import bayeskme as bk

    options = {"kernel": bk.kernels.Gaussian(sigma), "rank": int(effort)}
    return _power(
        lambda X, Y, seed: bk.mmd_test(X, Y, seed=seed, **options).pvalue <= 0.05, **problem
    )


def our_mmd(X, Y, sigma, dtype="float64"):
    import bayeskme as bk

    effect = bk.mmd(X, Y, kernel=bk.kernels.Gaussian(sigma), dtype=str(dtype))
    return effect.unbiased, effect.plugin


def our_test(X, Y, sigma, permutations, paired=False):
    import bayeskme as bk

    kernel, count = bk.kernels.Gaussian(sigma) if sigma else None, int(permutations)
    if paired:
        return bk.hsic_test(X, Y, kernel_x=kernel, kernel_y=kernel, permutations=count).statistic
    return bk.mmd_test(X, Y, kernel=kernel, permutations=count).statistic


def our_embed(X, estimator="empirical_bayes", rank=0):
    import bayeskme as bk

    bk.embed(X, estimator=str(estimator), rank=int(rank) or None)


def our_sums(part, repeats, seed):
    import sum_jobs

    return getattr(sum_jobs, str(part))(np.random.default_rng(int(seed)), int(repeats))


def our_ranks(part, repeats, seed):
    import rank_jobs

    return getattr(rank_jobs, str(part))(np.random.default_rng(int(seed)), int(repeats))


def our_gradient(X, Y, sigma, repeats):
    """The seconds of the value, and of it with its gradient in X, Y and the bandwidth."""
    import jax

    import bayeskme as bk

    def loss(x, y, bandwidth):
        return bk.jax.mmd_squared(x, y, bk.kernels.Gaussian(bandwidth))

    jax.config.update("jax_enable_x64", True)
    given, found = jax.device_put((X, Y, sigma)), {}

    def job(name, function):
        compiled = jax.jit(function).lower(*given).compile()
        return lambda: found.update({name: jax.block_until_ready(compiled(*given))})

    both = job("both", jax.value_and_grad(loss, (0, 1, 2)))
    seconds = clock.in_turns({"value": job("value", loss), "both": both}, int(repeats))
    value, slopes = found["both"]
    return seconds | {"answers": [float(value), float(slopes[2]), *slopes[0][0].tolist()]}


def torch_gradient(X, Y, sigma, block=512):
    """The same by autograd, block by block, over half of each symmetric matrix."""
    import torch

    torch.set_num_threads(clock.cores())
    start = clock.now()
    x, y, bandwidth = (torch.tensor(each, requires_grad=True) for each in (X, Y, sigma))
    u, v = (x / bandwidth, y / bandwidth)
    # Each block is a leaf, so that its backward pass touches no more than its own rows.
    us, vs = ([part.detach().requires_grad_() for part in z.split(block)] for z in (u, v))
    m, n, total = len(X), len(Y), 0.0
    for down, across, weight in (
        (us, us, 1 / m / (m - 1)),
        (vs, vs, 1 / n / (n - 1)),
        (us, vs, -2 / m / n),
    ):
        for i, a in enumerate(down):
            for b in across[i if down is across else 0 :]:
                halves = (a * a).sum(1)[:, None] / 2 + (b * b).sum(1) / 2
                term = torch.addmm(halves, a, b.T, beta=-1).exp().sum() - len(a) * (a is b)
                term = term * weight * (2 if down is across and a is not b else 1)
                term.backward()
                total += term.item()
    torch.autograd.backward([u, v], [torch.cat([part.grad for part in z]) for z in (us, vs)])
    answers = [total, bandwidth.grad.item(), *x.grad[0].tolist()]
    return {"both": clock.now() - start, "answers": answers}


def numpyro_import():
    import jax  # noqa: F401
    import numpyro  # noqa: F401


_SAMPLER = {}


def numpyro_mcmc(X):
    """The default band model, as the docs give it, in one reused MCMC object."""
    import jax
    import numpyro
    import numpyro.distributions as dist

    import bayeskme as bk

    def model(offsets, dof, ratio):
        level = numpyro.sample("level", dist.Normal(0, 2.5))
        slope = numpyro.sample("slope", dist.TruncatedNormal(0, 1, low=0, high=2))
        mean = 1 + jax.numpy.exp(level + slope * offsets)
        numpyro.sample("ratio", dist.Gamma(dof / 2, dof / 2 / mean), obs=ratio)

    if not _SAMPLER:
        numpyro.enable_x64()
        eigenvalue, energy, noise, _, dof = bk.embed(X).shrinkage.to_numpy().T
        logs = np.log(eigenvalue)
        _SAMPLER["data"] = logs - np.average(logs, weights=noise), dof, energy / noise
        _SAMPLER["mcmc"] = numpyro.infer.MCMC(
            numpyro.infer.NUTS(model, target_accept_prob=0.9),
            num_warmup=500,
            num_samples=1000,
            num_chains=4,
            chain_method="vectorized",
            progress_bar=False,
        )
    _SAMPLER["mcmc"].run(jax.random.key(0), *_SAMPLER["data"])
    return float(_SAMPLER["mcmc"].get_samples()["level"].mean())


def our_dask(rows):
    """The workers' largest peak, in megabytes."""
    import dask.array as da
    from distributed import Client

    import bayeskme as bk

    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(n_workers=2, threads_per_worker=1, **loopback) as client:
        bk.embed(da.random.default_rng(0).normal(size=(int(rows), 10), chunks=(250_000, 10)))
        return max(client.run(_peak_megabytes).values())


def quapy_shares(sources, labels, targets):
    """For each sample, the shares by EMQ, KDEy and PACC, each on a logistic regression."""
    from quapy.method.aggregative import EMQ, PACC, KDEyML
    from sklearn.linear_model import LogisticRegression

    return [
        [
            method(LogisticRegression(max_iter=1000)).fit(X, y).predict(target).tolist()
            for method in (EMQ, KDEyML, PACC)
        ]
        for X, y, target in zip(sources, labels, targets, strict=True)
    ]


def doubleml_effects(covariates, treated, outcomes):
    """For each sample: the average effect, its 90% interval, and the processor seconds."""
    from doubleml import DoubleMLData, DoubleMLIRM
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

    found, forest = [], {"min_samples_leaf": 5, "random_state": 0}
    for Z, d, y in zip(covariates, treated, outcomes, strict=True):
        np.random.seed(0)  # noqa: NPY002 (DoubleML draws its folds from the global state.)
        start, learners = time.process_time(), (RandomForestRegressor, RandomForestClassifier)
        data = DoubleMLData.from_arrays(Z, y, d.astype(int))
        fit = DoubleMLIRM(data, *(kind(**forest) for kind in learners)).fit()
        found.append([fit.coef[0], *fit.confint(level=0.9).iloc[0], time.process_time() - start])
    return found


def numpy_stein(X):
    from rival_tests import stein

    return stein(X, -X, np.random.default_rng(0))


def our_fit(X):
    """Each call has a density of its own, which is compiled anew."""
    import bayeskme as bk

    constant = time.time() % 1000
    return bk.fit_test(X, log_density=lambda row: constant - row @ row / 2).pvalue


def our_shift(kind):
    """The processor seconds for 10,000 and 100,000 rows a side, after a first small call."""
    import bayeskme as bk

    rng, seconds = np.random.default_rng(0), []
    for rows in (5000, 10_000, 100_000):
        X, Y = rng.normal(size=(2, rows, 20))
        Y[:, :2] += 0.4
        start = time.process_time()
        if kind == "reweight":
            bk.reweight(X, Y).expect(X[:, 0] ** 2)
        elif kind == "reweight with labels":
            bk.reweight(X, Y, labels=X[:, 0] + rng.normal(size=rows) > 0)
        else:
            bk.contrast(X, Y, given=list(range(19)) if "given" in str(kind) else None)
        seconds.append(time.process_time() - start)
    return seconds[1:]


def _peak_megabytes():
    """Linux's own count. `ru_maxrss` would start from the parent process's."""
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # hyppo warns at every test of under 1,000 permutations.
    job, arguments, seconds = globals()[sys.argv[1]], dict(np.load(sys.argv[2])), []
    for _ in range(int(sys.argv[3])):
        start = clock.now()
        value = job(**arguments)
        seconds.append(clock.now() - start)
    warm = float(np.median(seconds[1:] or seconds))
    print(json.dumps({"value": value, "cold": seconds[0], "warm": warm, "peak": _peak_megabytes()}))
