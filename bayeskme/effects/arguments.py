"""The options of an effect size."""

from typing import Any, NamedTuple

from bayeskme.data.options import Seed, as_seed
from bayeskme.errors import InputError
from bayeskme.estimators.base import EstimatorBase
from bayeskme.estimators.named import read_estimator
from bayeskme.gram.nystrom import check_rank


class Options(NamedTuple):
    """What `bk.mmd` and `bk.hsic` share. `rank` is `None` on the exact path."""

    estimator: EstimatorBase
    rank: int | None
    dtype: str
    seed: int
    progress: bool | None

    @classmethod
    def read(
        cls, estimator: Any, rank: int | None, dtype: str, seed: Seed, progress: bool | None
    ) -> "Options":
        return cls(effect_estimator(estimator), check_rank(rank), dtype, as_seed(seed), progress)

    @property
    def fits_on_its_own(self) -> bool:
        """Whether the estimator must be run on the rows, since no sums can stand in for it."""
        return self.estimator.band_model is None and not self.estimator.is_plain

    def at_rank(self, rank: int | None) -> "Options":
        """With the rank that the data calls for."""
        if rank is not None and self.dtype != "float64":
            raise InputError(
                f"dtype is {self.dtype!r}, but the low-rank path needs 'float64'. Leave it out."
            )
        return self._replace(rank=rank)


def effect_estimator(estimator: Any) -> EstimatorBase:
    """The estimator, if its options make sense for a difference."""
    estimator = read_estimator(estimator)
    model = estimator.band_model
    if model is None:
        return estimator
    if model.reference_name not in ("auto", "sample"):
        raise InputError(
            "estimator has a reference, but a difference is shrunk toward zero and needs none. "
            "Leave reference at its default."
        )
    model.refuse_options(["band_ratio", "noise"], "the one-band model of an effect")
    return estimator


def one_kernel(kernel: Any, argument: str) -> Any:
    """Refuse the list of kernels that a test would take."""
    if isinstance(kernel, list | tuple):
        raise InputError(
            f"{argument} is a {type(kernel).__name__}, but an effect size belongs to one kernel. "
            "Pass one of them, or their sum."
        )
    return kernel
