"""The entry point for groups."""

from typing import Any

from bayeskme.compute.underflow import allowing_underflow
from bayeskme.data.grouping import read_labels, split_off
from bayeskme.data.options import Seed, as_seed
from bayeskme.data.sample import Missing
from bayeskme.estimators.base import Estimator
from bayeskme.estimators.named import read_estimator
from bayeskme.groups.arguments import split_off_weights, weighted_batch
from bayeskme.groups.fitting import fit_groups
from bayeskme.groups.labels import as_column
from bayeskme.groups.result import Groups
from bayeskme.kernels.base import Kernel
from bayeskme.kernels.variable import Variable


@allowing_underflow
def embed_groups(
    data: Any,
    by: Any,
    *,
    kernel: Kernel | None = None,
    estimator: str | Estimator = "empirical_bayes",
    weights: Any = None,
    missing: Missing = "raise",
    seed: Seed = 0,
    progress: bool | None = None,
) -> Groups:
    """Embed each group of rows, letting the groups borrow from each other.

    This is the mixed model of `regress` with one term, a random intercept. In each band of the
    kernel's eigenbasis, a group keeps the share V/(V + N) of its plain average's offset from the
    centre, where V is the variance between groups and N the noise of that average.

    Parameters
    ----------
    data : array or data frame
        The rows of all the groups.
    by : column name, list of names, or array
        The columns of `data` that hold the labels, or one label for each row.
    kernel : Kernel, optional
        By default one is chosen from the pooled rows.
    estimator : str or Estimator
        "empirical_bayes" and "bayes" fit the hierarchical model, in which a group may have as
        little as one row. Any other estimator, and those two with a `reference` of your own, is
        applied to each group alone.
    weights : column name or array, optional
        A non-negative weight for each row, such as a survey's. A group is as informative as
        (Σw)²/Σw² rows, and only `pooled` depends on the groups' total weights.
    missing : "raise" or "keep"
        With "keep", a gap is a value of its own, and the row's other cells count in full.
    seed : int, numpy.random.Generator or JAX key
        Fixes the points that stand in for the rows, and the posterior's draws.
    progress : bool, optional
        Whether to show a progress bar. By default it appears in long fits.

    Returns
    -------
    Groups
        A mapping from each label to its embedding.

    Examples
    --------
    >>> rows = np.random.default_rng(0).normal(size=(30, 2))
    >>> groups = bk.embed_groups(rows, by=list("abc") * 10)
    >>> list(groups)
    ['a', 'b', 'c']
    >>> groups["a"].radius() > 0
    True
    """
    fitter, seed = read_estimator(estimator), as_seed(seed)
    rows, by, by_columns = split_off(data, by)
    rows, weights = split_off_weights(rows, weights)
    variable = Variable(rows, kernel, "data", "kernel", missing)
    sample = variable.read()
    labels, group = read_labels(by, rows, len(sample), "by")
    names = [f"data: group {label!r}" for label in labels]
    batch = weighted_batch(sample, group, weights, rows, names, seed)
    model = fit_groups(variable.choose_kernel(batch.rows), batch, fitter, names, seed, progress)
    return Groups(as_column(labels), by_columns, model)
