"""What the four estimators share beyond scikit-learn's base."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from bayeskme.compute.underflow import AllowsUnderflow
from bayeskme.data.reading import Missing
from bayeskme.data.sample import Sample
from bayeskme.storage import archive
from bayeskme.storage.files import PathLike
from bayeskme.storage.released_pickles import upgraded_state


class SavedEstimator(BaseEstimator, AllowsUnderflow):
    """A scikit-learn estimator that saves as the library's results do."""

    missing: Missing

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(upgraded_state(type(self), state))

    def save(self, path: PathLike) -> None:
        """Write the options and the fit to one file, which `bk.load` of any later release opens.

        A pickle, by contrast, is for one version of bayeskme and of scikit-learn only.

        Parameters
        ----------
        path : str or pathlib.Path
            The file to write, by custom ending in ".bkme".

        Examples
        --------
        >>> X = np.array([[0, 5], [1, 3], [2, 5], [3, 3]])
        >>> bk.learn.HSICSelector(1).fit(X, list("abab")).save("selector.bkme")
        >>> bk.load("selector.bkme").ranking_.tolist()
        [2, 1]
        """
        check_is_fitted(self)
        archive.write(self, path)

    @property
    def _own_output(self) -> str | None:
        """What `set_output` chose, if it was called. scikit-learn has no public way to ask."""
        return getattr(self, "_sklearn_output_config", {}).get("transform")

    def _record_columns(self, sample: Sample) -> None:
        """Set scikit-learn's attributes from our reading, which knows more kinds of frame."""
        self.n_features_in_ = len(sample.columns)
        self.__dict__.pop("feature_names_in_", None)
        if sample.layout == "frame" and all(isinstance(name, str) for name in sample.names):
            self.feature_names_in_ = np.array(sample.names, dtype=object)
