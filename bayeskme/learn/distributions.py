"""Classification and regression whose inputs are distributions, each seen as a bag of rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.model_selection import StratifiedKFold
from sklearn.svm import SVC
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d

from bayeskme.data.options import Seed, check_positive
from bayeskme.data.reading import Missing
from bayeskme.errors import InputError
from bayeskme.estimators.base import Estimator
from bayeskme.gram.matrices import HeldGram
from bayeskme.gram.pca import principal_components
from bayeskme.gram.ridge import Ridge, leave_one_out
from bayeskme.kernels.base import Kernel
from bayeskme.learn.bag_machine import BagMachine
from bayeskme.learn.votes import PairwiseVotes

_COSTS = (1.0, 10.0, 100.0, 1000.0)
_USUAL_COST = 10.0
_PENALTIES = np.geomspace(1, 1e-7, 29)
_FOLDS = 5


@contextmanager
def reading_target() -> Iterator[None]:
    """scikit-learn's complaints about y, as our own error."""
    try:
        yield
    except (ValueError, TypeError) as error:
        raise InputError(f"y cannot be used: {error}") from error


class SupportMeasureClassifier(ClassifierMixin, BagMachine):
    """A support vector machine on the embeddings of bags. `X` is a list of arrays or frames.

    Its kernel between two bags is exp(−‖μ − μ′‖²/2σ²), or ⟨μ, μ′⟩.

    Parameters
    ----------
    kernel : Kernel, optional
        Compares rows. It is fixed on the training rows, as in `bk.kernels.choose`.
    scale : float, optional
        Multiplies its bandwidths. By default cross-validation chooses it, though a kernel whose
        bandwidths are all given is left as it is.
    outer_kernel : {"gaussian", "linear"}
        Compares embeddings.
    outer_scale : float
        σ, in units of the embeddings' median distance.
    estimator : str or Estimator
        As in `bk.embed_groups`.
    C, class_weight
        As in scikit-learn's `SVC`. By default cross-validation chooses `C`.
    missing : {"raise", "keep"}
        Whether a gap in a bag is an error, or a value of its own.
    seed : int, numpy.random.Generator or JAX key
        For the folds.

    Attributes
    ----------
    C_, scale_, kernel_
        The choices.
    classes_ : numpy.ndarray
        The classes, sorted.

    Examples
    --------
    >>> bags = [[0, 1, 2], [1, 0, 1], [7, 8, 9], [8, 9, 9]]
    >>> model = bk.learn.SupportMeasureClassifier(scale=1).fit(bags, list("aabb"))
    >>> model.predict([[8, 7, 8]]).tolist()
    ['b']
    """

    def __init__(
        self,
        *,
        kernel: Kernel | None = None,
        scale: float | None = None,
        outer_kernel: str = "gaussian",
        outer_scale: float = 1.0,
        estimator: str | Estimator = "empirical_bayes",
        C: float | None = None,
        class_weight: Any = None,
        missing: Missing = "raise",
        seed: Seed = 0,
    ) -> None:
        self.kernel, self.scale, self.estimator, self.seed = kernel, scale, estimator, seed
        self.outer_kernel, self.outer_scale = outer_kernel, outer_scale
        self.C, self.class_weight, self.missing = C, class_weight, missing

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from bags and their classes.

        Parameters
        ----------
        X : list of arrays or data frames
            One bag of rows for each item.
        y : array
            Each bag's class.

        Returns
        -------
        self

        Examples
        --------
        >>> bags = [[0, 1, 2], [1, 0, 1], [7, 8, 9], [8, 9, 9]]
        >>> model = bk.learn.SupportMeasureClassifier(scale=1).fit(bags, list("aabb"))
        >>> model.classes_.tolist()
        ['a', 'b']
        """
        batch, seed = self._read(X, y)
        with reading_target():
            y = column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)
            check_classification_targets(y)
        if len(np.unique(y)) < 2:
            raise InputError(f"y has one class, {y[0]!r}. Pass bags of at least two.")
        gram, self.C_ = self._embed(batch, y, seed)
        machine = self._svm(self.C_).fit(gram, y)
        self.classes_, self._votes = machine.classes_, PairwiseVotes.of(machine)
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """How strongly each bag belongs to each class.

        Parameters
        ----------
        X : list of arrays or data frames
            One bag of rows for each item.

        Returns
        -------
        numpy.ndarray
            (bags,) for two classes, where positive means the second; otherwise (bags, classes).

        Examples
        --------
        >>> bags = [[0, 1, 2], [1, 0, 1], [7, 8, 9], [8, 9, 9]]
        >>> model = bk.learn.SupportMeasureClassifier(scale=1).fit(bags, list("aabb"))
        >>> bool(model.decision_function([[8, 7, 8]])[0] > 0)
        True
        """
        gram = self._gram(X)
        return self._votes.scores(gram, len(self.classes_))

    def predict(self, X: Any) -> np.ndarray:
        """The class with the most votes.

        Parameters
        ----------
        X : list of arrays or data frames
            One bag of rows for each item.

        Returns
        -------
        numpy.ndarray

        Examples
        --------
        >>> bags = [[0, 1, 2], [1, 0, 1], [7, 8, 9], [8, 9, 9]]
        >>> model = bk.learn.SupportMeasureClassifier(scale=1).fit(bags, list("aabb"))
        >>> model.predict([[0, 1]]).tolist()
        ['a']
        """
        scores = self.decision_function(X)
        return self.classes_[scores.argmax(axis=1) if scores.ndim > 1 else (scores > 0).astype(int)]

    def _svm(self, cost: float) -> SVC:
        return SVC(C=cost, kernel="precomputed", class_weight=self.class_weight, break_ties=True)

    def _tune(self, gram: np.ndarray, y: np.ndarray, seed: int) -> tuple[float, float]:
        costs = _COSTS if self.C is None else (check_positive(self.C, "C"),)
        _, classes, counts = np.unique(y, return_inverse=True, return_counts=True)
        # The only bag of a class cannot be held out, so it is in every training set.
        lone, others = np.flatnonzero(counts[classes] == 1), np.flatnonzero(counts[classes] > 1)
        if (counts > 1).sum() < 2 or (self.C is not None and self.scale is not None):
            # Nothing can be compared, or nothing is left to choose.
            return 0.0, _USUAL_COST if self.C is None else costs[0]
        folds = min(_FOLDS, int(counts[counts > 1].min()))
        splitter = StratifiedKFold(folds, shuffle=True, random_state=seed % 2**32)
        weights, errors = compute_sample_weight(self.class_weight, y), np.zeros(len(costs))
        for kept, held_out in splitter.split(others, y[others]):
            train, test = np.r_[others[kept], lone], others[held_out]
            for number, cost in enumerate(costs):
                machine = self._svm(cost).fit(gram[np.ix_(train, train)], y[train])
                wrong = machine.predict(gram[np.ix_(test, train)]) != y[test]
                errors[number] += weights[test] @ wrong
        return errors.min(), costs[np.argmin(errors)]


class DistributionRegressor(RegressorMixin, BagMachine):
    """Kernel ridge regression, with an intercept, on the embeddings of bags.

    With n bags it minimises Σ (yᵢ − c − g(μᵢ))² + n·`penalty`·‖g‖².

    Parameters
    ----------
    kernel, scale, outer_kernel, outer_scale, estimator, missing, seed
        As in `SupportMeasureClassifier`. By default, exact leave-one-out chooses `scale`.
    penalty : float, optional
        By default, exact leave-one-out chooses it.

    Attributes
    ----------
    penalty_, scale_, kernel_
        The choices.

    Examples
    --------
    >>> bags = [[0, 1, 2], [1, 0, 1], [7, 8, 9], [8, 9, 9]]
    >>> model = bk.learn.DistributionRegressor(scale=1).fit(bags, [1, 1, 8, 8])
    >>> model.predict([[8, 9, 8]]).round()
    array([8.])
    """

    def __init__(
        self,
        *,
        kernel: Kernel | None = None,
        scale: float | None = None,
        outer_kernel: str = "gaussian",
        outer_scale: float = 1.0,
        estimator: str | Estimator = "empirical_bayes",
        penalty: float | None = None,
        missing: Missing = "raise",
        seed: Seed = 0,
    ) -> None:
        self.kernel, self.scale, self.estimator, self.seed = kernel, scale, estimator, seed
        self.outer_kernel, self.outer_scale, self.penalty = outer_kernel, outer_scale, penalty
        self.missing = missing

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from bags and their targets.

        Parameters
        ----------
        X : list of arrays or data frames
            One bag of rows for each item.
        y : array
            One number, or one row of them, for each bag.

        Returns
        -------
        self

        Examples
        --------
        >>> bags = [[0, 1, 2], [1, 0, 1], [7, 8, 9], [8, 9, 9]]
        >>> model = bk.learn.DistributionRegressor(scale=1).fit(bags, [1, 1, 8, 8])
        >>> model.scale_
        1.0
        """
        batch, seed = self._read(X, y)
        with reading_target():
            y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
        gram, self.penalty_ = self._embed(batch, y, seed)
        ridge = Ridge(principal_components(HeldGram(gram)), self.penalty_)
        weights, intercept = ridge.dual_weights(y.reshape(len(y), -1))
        self._weights, self._intercept = weights.reshape(y.shape), intercept.reshape(y.shape[1:])
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The fitted function c + g(μ) at each bag.

        Parameters
        ----------
        X : list of arrays or data frames
            One bag of rows for each item.

        Returns
        -------
        numpy.ndarray

        Examples
        --------
        >>> bags = [[0, 1, 2], [1, 0, 1], [7, 8, 9], [8, 9, 9]]
        >>> model = bk.learn.DistributionRegressor(scale=1).fit(bags, [1, 1, 8, 8])
        >>> model.predict([[1, 0, 1]]).round()
        array([1.])
        """
        return self._gram(X) @ self._weights + self._intercept

    def _tune(self, gram: np.ndarray, y: np.ndarray, seed: int) -> tuple[float, float]:
        penalties = (
            _PENALTIES if self.penalty is None else [check_positive(self.penalty, "penalty")]
        )
        components = principal_components(HeldGram(gram))
        losses = leave_one_out(components, y.reshape(len(y), -1), penalties).sum(axis=1)
        return losses.min(), float(penalties[losses.argmin()])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
