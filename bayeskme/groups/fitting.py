"""The choice between letting the groups borrow from each other and estimating each alone."""

from collections.abc import Sequence

from bayeskme.errors import InputError
from bayeskme.estimators.base import EstimatorBase
from bayeskme.groups.batch import Batch
from bayeskme.groups.hierarchy import Hierarchy
from bayeskme.groups.separate import Separate, check_sizes
from bayeskme.kernels.base import Kernel

GroupModel = Hierarchy | Separate


def fit_groups(
    kernel: Kernel,
    batch: Batch,
    estimator: EstimatorBase,
    names: Sequence[str],
    seed: int,
    progress: bool | None,
) -> GroupModel:
    """`names` says what to call each group in an error."""
    band_model = estimator.band_model
    # With a reference of the user's own, the other groups are not wanted as one.
    if len(batch) == 1 or band_model is None or band_model.reference_name != "auto":
        check_sizes(estimator, batch.sizes, names)
        return Separate.fit(kernel, batch, estimator, seed, progress)
    band_model.refuse_options(
        ["band_ratio", "noise"],
        "the hierarchical model",
        remedy=", or name a reference to fit each group alone",
    )
    if batch.sizes.max() == 1:
        raise InputError(
            f"{names[0]} has one row, and so has every other, so noise cannot be told from real "
            "differences. Check that the labels are no row identifiers, or use "
            "estimator='empirical'."
        )
    return Hierarchy.fit(kernel, batch, band_model, seed, progress)
