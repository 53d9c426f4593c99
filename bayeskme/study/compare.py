"""Ranking estimators on one sample, by how well each predicts rows that it did not see."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayeskme.compute.underflow import allowing_underflow
from bayeskme.data.options import Seed
from bayeskme.data.reading import Missing
from bayeskme.data.splits import assign_folds
from bayeskme.embedding.problem import read_problem
from bayeskme.errors import InputError, collect_warnings, warn
from bayeskme.kernels.base import Kernel
from bayeskme.report import arviz_adapter, study_plots
from bayeskme.report.progress import progress_bar
from bayeskme.storage.archive import Result
from bayeskme.study.bootstrap import bootstrapped_means
from bayeskme.study.contestants import labelled_estimators

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_ROWS_LEFT_OUT_SINGLY = 200
_FOLDS = 20
_LEAST_RELATIVE_SPREAD = 1e-7


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Result):
    """Estimators ranked by `bk.compare`.

    Attributes
    ----------
    table : DataFrame
        The ranking, best first.
    scores : DataFrame
        Each row's held-out score under each estimator.
    kernel : Kernel
        The kernel that all of them used.

    Examples
    --------
    >>> bk.compare([0.0, 1.0, 3.0], estimators=["empirical"]).scores.shape
    (3, 1)
    """

    kernel: Kernel
    held_out: dict[str, np.ndarray]
    folds: int

    @property
    def table(self) -> pd.DataFrame:
        """Best first: the mean score, and its `difference` from the best, with standard errors.

        A difference estimates how much larger that estimator's risk is.
        """
        scores = self.scores
        scores = scores[scores.mean().sort_values(ascending=False, kind="stable").index]
        behind = scores.rsub(scores.iloc[:, 0], axis=0)
        root = np.sqrt(len(scores))
        columns = {
            "rank": np.arange(scores.shape[1]),
            "score": scores.mean(),
            "se": scores.std(ddof=0) / root,
            "difference": behind.mean().abs(),
            "difference_se": behind.std(ddof=0) / root,
        }
        return pd.DataFrame(columns).rename_axis("estimator")

    @property
    def missing(self) -> Missing:
        """Whether gaps were kept."""
        return self.kernel.missing

    @property
    def scores(self) -> pd.DataFrame:
        """Each row's held-out score, with a column for each estimator."""
        return pd.DataFrame(self.held_out, copy=True).rename_axis("row")

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw each estimator's difference from the best, with its paired standard error.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw; by default, a new figure.

        Returns
        -------
        matplotlib Axes

        Examples
        --------
        >>> ax = bk.compare([0.0, 1.0, 3.0], estimators=["empirical", "rkme"]).plot()
        """
        return study_plots.comparison(ax, self.table)

    def to_arviz(self) -> Any:
        """The held-out scores, and Bayesian-bootstrap draws of their means.

        The posterior has each estimator's mean "score", and its paired "difference" from the one
        that ranks first. The scores come from real refits and are no log densities, so there is
        no log-likelihood, Pareto k or stacking weight.

        Returns
        -------
        DataTree or InferenceData
            Whichever the installed ArviZ uses.

        Examples
        --------
        >>> result = bk.compare([0.0, 1.0, 3.0], estimators=["empirical", "rkme"])
        >>> result.to_arviz().posterior["difference"].dims
        ('chain', 'draw', 'estimator')
        """
        ranked = list(self.table.index)
        scores = self.scores[ranked].to_numpy()
        means = bootstrapped_means(scores)
        groups = {
            "posterior": {"score": means, "difference": means[..., :1] - means},
            "observed_data": {"held_out_score": scores},
        }
        dims = {"score": ["estimator"], "difference": ["estimator"]}
        dims["held_out_score"] = ["row", "estimator"]
        return arviz_adapter.from_groups(groups, {"estimator": ranked}, dims)

    def _lines(self) -> list[str]:
        rows = len(self.scores)
        scheme = "leave-one-out" if self.folds == rows else f"{self.folds} folds"
        return [
            f"Held-out kernel score on {rows} rows, {scheme}; higher is better",
            *self.table.to_string(float_format="{:.4g}".format).splitlines(),
            "A difference under twice its standard error may be chance.",
        ]


@allowing_underflow
def compare(
    X: Any,
    *,
    estimators: Any = None,
    kernel: Kernel | None = None,
    weights: Any = None,
    missing: Missing = "raise",
    seed: Seed = 0,
    progress: bool | None = None,
) -> Comparison:
    """Rank estimators on one sample, by the held-out kernel score 2·μ₋ᵢ(xᵢ) − ‖μ₋ᵢ‖².

    The score's expectation is ‖μ‖² minus the risk, so differences in score estimate differences in
    risk. Everything but the kernel is refitted without each row; above 200 rows, without each of
    20 folds.

    Parameters
    ----------
    X : array or data frame
        One row for each observation.
    estimators : list or dict, optional
        Names or estimator objects, or a dict that labels them. By default, all five named ones.
    kernel : Kernel, optional
        By default it is chosen from `X`, as `bk.kernels.choose` does.
    weights : array of shape (n,), optional
        Non-negative and relative.
    missing : {"raise", "keep"}
        Whether a gap in a table is an error, or a value of its own.
    seed : int, NumPy generator or JAX key
    progress : bool, optional
        By default a bar shows on a terminal or in a notebook, once the work is slow.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(8, 10))
    >>> result = bk.compare(X, estimators=["empirical", "james_stein"])
    >>> list(result.table.index)
    ['james_stein', 'empirical']
    """
    contestants = labelled_estimators(estimators)
    problem = read_problem(X, kernel, weights, seed, missing=missing)
    size = len(problem.sample)
    needed = 1 + max(each.fewest_rows for each in contestants.values())
    if size < needed:
        raise InputError(
            f"X has {size} row(s), but comparing these estimators needs at least {needed}, since "
            "one is held out. Pass more rows."
        )
    count = size if size <= _MOST_ROWS_LEFT_OUT_SINGLY else _FOLDS
    folds = assign_folds(problem.sample, problem.weights, count, problem.seed)
    scores = {label: np.empty(size) for label in contestants}
    with progress_bar(count, "compare", progress) as bar, collect_warnings() as messages:
        for fold in range(count):
            held, training = folds == fold, problem.restricted_to(folds != fold)
            for label, each in contestants.items():
                fit = each.for_refits().solve(training)
                scores[label][held] = 2 * fit(problem.sample.take(held)) - fit.norm() ** 2
            bar.update()
    if messages:
        warn(f"{len(messages)} of the refits warned. The first: {messages[0]}")
    some = next(iter(scores.values()))
    if 1e-14 < some.std() / (abs(some.mean()) or 1) < _LEAST_RELATIVE_SPREAD:
        warn(
            "The scores are so large beside their spread that rounding decides the ranking. Under "
            "a linear or polynomial kernel, subtract each column's mean from X first."
        )
    for values in scores.values():
        # The mean becomes the weighted mean, and the standard errors become those of that mean.
        mean = problem.weights @ values
        values[:] = mean + size * problem.weights * (values - mean)
    return Comparison(problem.kernel, scores, count)
