"""What a risk study measured, as tables, plots and an ArviZ object."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from bayeskme.data.options import check_choice
from bayeskme.kernels.base import Kernel
from bayeskme.report import arviz_adapter, study_plots
from bayeskme.storage.archive import Result
from bayeskme.study.bootstrap import bootstrapped_means
from bayeskme.study.coverage import BY_LEVEL

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PLAIN = "empirical"
_COLUMN_NAMES = {"ball": "ball_coverage", "pointwise": "pointwise_coverage"}


@dataclass(frozen=True, eq=False, repr=False)
class RiskStudy(Result):
    """What `bk.risk_study` measured.

    In the tables, NaN means that a measure does not apply, as coverage to a point estimate.

    Attributes
    ----------
    table, samples, calibration : DataFrame
        A row for each n and estimator; for each fit; and for each stated probability.
    kernel : Kernel or None
        `None` if it differed between repeats.

    Examples
    --------
    >>> options = {"estimators": ["rkme"], "repeats": 3, "yardsticks": False}
    >>> study = bk.risk_study(np.arange(30.0), n=5, **options)
    >>> list(study.table["estimator"]), len(study.samples)
    (['empirical', 'rkme'], 6)
    """

    kernel: Kernel | None
    sizes: tuple[int, ...]
    labels: tuple[str, ...]
    levels: tuple[float, ...]
    prob: float
    # Each is (sizes, repeats, estimators); those of the intervals have one more axis, of levels.
    measures: dict[str, np.ndarray]
    missing: str = "raise"

    @property
    def table(self) -> pd.DataFrame:
        """One row for each n and estimator.

        `risk` is the mean loss, and `ratio` is that over the plain average's, with a paired
        interval at `prob`. `wins` is the share of samples with less loss than the plain average.
        `pointwise_ratio` is `ratio` for the squared error of μ(x) at rows outside the sample.
        The ball's `radius`, and the pointwise `interval_width` and `interval_score`, are means at
        `prob`; lower is better. `seconds` is the median time of a fit.
        """
        loss, plain = self._losses()
        repeats = loss.shape[1]
        ratio = _ratio(loss.mean(axis=1), plain.mean(axis=1))
        # The delta method for a ratio of paired means.
        residual = (loss - np.nan_to_num(ratio, posinf=0)[:, None] * plain).std(axis=1, ddof=1)
        error = residual / np.maximum(plain.mean(axis=1), 1e-300) / np.sqrt(repeats)
        error[:, self.labels.index(PLAIN)] = 0  # And not its rounding error.
        half_width = stdtrit(repeats - 1, (1 + self.prob) / 2) * error
        level = self.levels.index(self.prob)
        columns = {
            "risk": loss.mean(axis=1),
            "risk_se": loss.std(axis=1, ddof=1) / np.sqrt(repeats),
            "ratio": ratio,
            "ratio_se": error,
            "ratio_lower": np.maximum(ratio - half_width, 0),
            "ratio_upper": ratio + half_width,
            "wins": (loss < plain * (1 - 1e-9)).mean(axis=1),
        }
        errors = _mean_of_measured(self.measures["pointwise_error"])
        ratios = _ratio(errors, errors[:, [self.labels.index(PLAIN)]])
        columns["pointwise_ratio"] = np.where(np.isnan(errors), np.nan, ratios)
        columns |= {name: means[..., level] for name, means in self._means_by_level().items()}
        columns["seconds"] = np.median(self.measures["seconds"], axis=1)
        return _tidy(columns, n=self.sizes, estimator=self.labels)

    @property
    def samples(self) -> pd.DataFrame:
        """One row for each fit: its loss, coverage, time, expected gain and NUTS diagnostics."""
        level = self.levels.index(self.prob)
        columns = {
            _COLUMN_NAMES.get(name, name): values[..., level] if name in BY_LEVEL else values
            for name, values in self.measures.items()
        }
        repeats = range(self.measures["loss"].shape[1])
        return _tidy(columns, n=self.sizes, repeat=repeats, estimator=self.labels)

    @property
    def calibration(self) -> pd.DataFrame:
        """Each posterior's coverage, radius, interval width and score, at several `prob`."""
        columns = self._means_by_level()
        table = _tidy(columns, n=self.sizes, estimator=self.labels, prob=self.levels)
        return table.dropna(subset="ball_coverage").reset_index(drop=True)

    def plot(self, ax: "Axes | None" = None, *, kind: str = "ratio") -> "Axes":
        """Draw the study.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw; by default, a new figure.
        kind : {"ratio", "risk", "calibration"}
            Each risk over the plain average's; the risk against n; or coverage against the stated
            probability.

        Returns
        -------
        matplotlib Axes

        Examples
        --------
        >>> options = {"estimators": ["rkme"], "repeats": 3, "yardsticks": False}
        >>> study = bk.risk_study(np.arange(30.0), n=5, **options)
        >>> study.plot(kind="risk").get_xlabel()
        'sample size n'
        """
        if check_choice(kind, "kind", ("ratio", "risk", "calibration")) == "calibration":
            return study_plots.calibration(ax, self.calibration)
        if kind == "risk":
            return study_plots.risk(ax, self.table)
        return study_plots.ratio(ax, self.table, self.prob)

    def to_arviz(self) -> Any:
        """The losses, and Bayesian-bootstrap draws of each "risk" and paired "ratio".

        Returns
        -------
        DataTree or InferenceData
            Whichever the installed ArviZ uses.

        Examples
        --------
        >>> options = {"estimators": ["rkme"], "repeats": 3, "yardsticks": False}
        >>> study = bk.risk_study(np.arange(30.0), n=5, **options)
        >>> study.to_arviz().posterior["ratio"].dims
        ('chain', 'draw', 'n', 'estimator')
        """
        loss, _ = self._losses()
        risk = bootstrapped_means(loss.swapaxes(0, 1))
        ratio = _ratio(risk, risk[..., [self.labels.index(PLAIN)]])
        cell = ["n", "estimator"]
        return arviz_adapter.from_groups(
            {"posterior": {"risk": risk, "ratio": ratio}, "observed_data": {"loss": loss}},
            {"n": list(self.sizes), "estimator": list(self.labels)},
            {"risk": cell, "ratio": cell, "loss": ["n", "repeat", "estimator"]},
        )

    def _lines(self) -> list[str]:
        left_out = ["risk_se", "ratio_lower", "ratio_upper", "pointwise_ratio", "interval_score"]
        table = self.table.drop(columns=left_out)
        return [
            f"Risk study of {self.measures['loss'].shape[1]} samples for each n; a ratio under 1 "
            f"beats the plain average, and coverage should be {self.prob:g}",
            *table.to_string(index=False, na_rep="", float_format="{:.3g}".format).splitlines(),
        ]

    def _means_by_level(self) -> dict[str, np.ndarray]:
        """Each is (sizes, estimators, levels)."""
        return {
            _COLUMN_NAMES.get(name, name): _mean_of_measured(self.measures[name])
            for name in BY_LEVEL
        }

    def _losses(self) -> tuple[np.ndarray, np.ndarray]:
        loss = self.measures["loss"]
        return loss, loss[..., [self.labels.index(PLAIN)]]


def _ratio(risk: np.ndarray, plain: np.ndarray) -> np.ndarray:
    """Where the plain average is exact, equal risks have the ratio one and others infinity."""
    undefined = np.where(risk > 0, np.inf, 1.0)
    return np.divide(risk, plain, out=undefined, where=plain > 0)


def _mean_of_measured(values: np.ndarray) -> np.ndarray:
    return np.ma.masked_invalid(values).mean(axis=1).filled(np.nan)


def _tidy(columns: dict[str, np.ndarray], **axes: Any) -> pd.DataFrame:
    index = pd.MultiIndex.from_product(list(axes.values()), names=list(axes))
    return pd.DataFrame({k: v.flatten() for k, v in columns.items()}, index=index).reset_index()
