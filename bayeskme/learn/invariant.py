"""Domain-invariant component analysis (Muandet, Balduzzi and Schölkopf 2013)."""

from typing import Any, Self

import numpy as np
import scipy.linalg
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from bayeskme.data.grouping import read_labels
from bayeskme.data.options import Seed, as_seed, check_count, check_positive
from bayeskme.data.reading import Hints, Missing, read
from bayeskme.data.sample import Sample
from bayeskme.errors import InputError, warn
from bayeskme.estimators.base import Estimator
from bayeskme.estimators.named import read_estimator
from bayeskme.gram.landmarks import choose_landmarks
from bayeskme.gram.matrices import TiledGram, bind
from bayeskme.gram.pca import PrincipalComponents, principal_components
from bayeskme.groups.batch import Batch
from bayeskme.groups.fitting import fit_groups
from bayeskme.kernels.base import Kernel
from bayeskme.kernels.choice import choose, read_for
from bayeskme.kernels.delta import Delta
from bayeskme.kernels.health import check_health
from bayeskme.kernels.variable import Variable
from bayeskme.learn.saving import SavedEstimator
from bayeskme.learn.targets import holds_classes

_SMALLEST_VARIANCE = 1e-9  # relative to the largest
_TARGET_RIDGE = 1e-3  # relative to the variance of y's feature
# c classes determine only c − 1 components. This share of X's own variance orders the rest.
_TIE_BREAK = 1e-3


class DomainInvariantComponents(ClassNamePrefixFeaturesOutMixin, TransformerMixin, SavedEstimator):
    """Kernel features that vary little between domains, and keep what predicts y.

    A component f maximises ⟨f, S f⟩ / ⟨f, (D + penalty·τ·I) f⟩. D is the covariance of the domains'
    embeddings, estimated by `estimator` as in `bk.embed_groups`, and τ is the total variance of the
    rows' features. S is the covariance of E[φ(x) | y] if `supervised` and y is given, and otherwise
    that of φ(x). So a small `penalty` insists on invariance, and a large one ignores the domains.

    Parameters
    ----------
    n_components : int
        How many. There are fewer if the kernel has no more.
    kernel, scale
        As in `bk.kernels.choose`.
    supervised : bool
        Whether to use y.
    kernel_y : Kernel, optional
        As in `HSICSelector`.
    penalty : float
        See above.
    estimator : str or Estimator
        As in `bk.embed_groups`.
    rank : int
        The components are combinations of at most this many training rows.
    missing : {"raise", "keep"}
        Whether a gap in X is an error, or a value of its own.
    seed : int, numpy.random.Generator or JAX key
        For the choice of those rows, and the estimator.

    Attributes
    ----------
    kernel_ : Kernel
        The kernel that was used.
    eigenvalues_ : numpy.ndarray
        Each component's value of the ratio above.
    approximate_ : bool
        Whether there were more rows than `rank`.

    Examples
    --------
    >>> X, sites = np.arange(16.0).reshape(8, 2) ** 2 % 7, list("aaaabbbb")
    >>> step = bk.learn.DomainInvariantComponents(2).fit(X, groups=sites)
    >>> step.transform(X).shape
    (8, 2)
    """

    # With metadata routing on, the domains reach `fit` unasked, as they reach a group splitter.
    __metadata_request__fit = {"groups": True}

    def __init__(
        self,
        n_components: int = 10,
        *,
        kernel: Kernel | None = None,
        scale: float = 1.0,
        supervised: bool = True,
        kernel_y: Kernel | None = None,
        penalty: float = 0.01,
        estimator: str | Estimator = "empirical_bayes",
        rank: int = 1000,
        missing: Missing = "raise",
        seed: Seed = 0,
    ) -> None:
        self.n_components, self.kernel, self.scale = n_components, kernel, scale
        self.supervised, self.kernel_y, self.penalty = supervised, kernel_y, penalty
        self.estimator, self.rank, self.missing, self.seed = estimator, rank, missing, seed

    def fit(self, X: Any, y: Any = None, groups: Any = None) -> Self:
        """Learn the components.

        Parameters
        ----------
        X : array or data frame
            The rows of all domains.
        y : array, optional
            Each row's target.
        groups : array
            Each row's domain.

        Returns
        -------
        self

        Examples
        --------
        >>> X, sites = np.arange(16.0).reshape(8, 2) ** 2 % 7, list("aaaabbbb")
        >>> step = bk.learn.DomainInvariantComponents(2).fit(X, groups=sites)
        >>> step.approximate_
        False
        """
        wanted = check_count(self.n_components, "n_components")
        rank = check_count(self.rank, "rank", least=2)
        penalty, seed = check_positive(self.penalty, "penalty"), as_seed(self.seed)
        sample = read_for(X, "X", self.kernel, missing=self.missing)
        if len(sample) == 1:
            raise InputError("X has 1 sample, which has no components. Pass more rows.")
        target = self._read_target(y, len(sample)) if self.supervised and y is not None else None
        kernel = choose(sample, kernel=self.kernel, scale=self.scale)
        check_health(kernel, sample)
        gram = bind(kernel, sample)
        picked = choose_landmarks(gram, rank, seed)
        landmarks, components = sample.take(picked), _components(gram, picked)
        axes, features = components.functions, components.coordinates
        if not axes.size:  # The kernel cannot tell the rows apart, so the one component is zero.
            axes, features = np.zeros((len(landmarks), 1)), np.zeros((len(sample), 1))
        signal = features.T @ features / len(sample)
        total_variance = np.trace(signal) or 1.0
        if target is not None:
            signal = _explained(features, target, rank, seed) + _TIE_BREAK * signal
        domains = self._domain_values(X, groups, kernel, sample, landmarks, seed).T @ axes
        domains -= domains.mean(axis=0)
        cost = domains.T @ domains / len(domains) + penalty * total_variance * np.eye(len(signal))
        self.eigenvalues_, vectors = _best_directions(signal, cost, features, wanted)

        self.kernel_, self._landmarks, self._weights = kernel, landmarks, axes @ vectors
        self._mean = components.means[picked] @ self._weights
        self.approximate_ = len(sample) > rank
        self._n_features_out = len(self.eigenvalues_)
        self._record_columns(sample)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """The components of new rows. No domain is needed.

        On the training rows they have mean zero, and variances that sum to one.

        Parameters
        ----------
        X : array or data frame
            Rows.

        Returns
        -------
        numpy.ndarray
            (rows, components).

        Examples
        --------
        >>> X, sites = np.arange(16.0).reshape(8, 2) ** 2 % 7, list("aaaabbbb")
        >>> step = bk.learn.DomainInvariantComponents(2).fit(X, groups=sites)
        >>> float(step.transform(X).var(axis=0).sum().round(6))
        1.0
        """
        check_is_fitted(self)
        rows = read_for(X, "X", self.kernel_, like=self._landmarks)
        return bind(self.kernel_, self._landmarks).values(rows, self._weights) - self._mean

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing == "keep"
        return tags

    def _read_target(self, y: Any, rows: int) -> TiledGram:
        hints = Hints(verbatim=lambda name, position: True)
        target = read(y, "y", hints=hints if self.kernel_y is None else self.kernel_y.hints)
        if len(target) != rows:
            raise InputError(f"y has {len(target)} values for {rows} rows. Pass one for each row.")
        if self.kernel_y is None and (holds_classes(target) or not target.varies.any()):
            return bind(Delta(similarity=0.0), target)
        return bind(Variable(y, self.kernel_y, "y", "kernel_y").choose_kernel(target), target)

    def _domain_values(
        self, X: Any, groups: Any, kernel: Kernel, sample: Sample, landmarks: Sample, seed: int
    ) -> np.ndarray:
        """Each domain's estimated embedding at the landmarks, (M, domains)."""
        estimator = read_estimator(self.estimator)
        domains = None if groups is None else read_labels(groups, X, len(sample), "groups")
        if domains is None or len(domains.labels) == 1:
            warn(
                "groups names fewer than two domains, so there is nothing to be invariant to. Pass "
                "each row's domain: fit(X, y, groups=...), or <step>__groups=... to a pipeline."
            )
            return np.zeros((len(landmarks), 1))
        names = [f"groups: domain {label!r}" for label in domains.labels]
        batch = Batch.of(sample, domains.group, seed)
        stack = fit_groups(kernel, batch, estimator, names, seed, False).stack()
        return stack.values(landmarks, np.eye(len(batch)))


def _components(gram: TiledGram, picked: np.ndarray) -> PrincipalComponents:
    """The rows' principal components, within the span of the picked rows' features."""
    projected = gram.on_landmarks(gram.rows.take(picked))
    return principal_components(projected).above(_SMALLEST_VARIANCE)


def _explained(features: np.ndarray, target: TiledGram, rank: int, seed: int) -> np.ndarray:
    """The covariance of E[φ(x) | y], which is Φᵀ L(L + nεI)⁻¹ Φ / n for y's centred Gram matrix."""
    # Covering the targets gives even a rare class its landmark.
    outputs = _components(target, choose_landmarks(target, rank, seed, cover=True))
    cross = outputs.coordinates.T @ features / len(target)
    ridged = outputs.values + _TARGET_RIDGE * outputs.values.sum()
    return cross.T @ (cross / ridged[:, None])


def _best_directions(
    signal: np.ndarray, cost: np.ndarray, features: np.ndarray, wanted: int
) -> tuple[np.ndarray, np.ndarray]:
    """The largest ratios of signal to cost, and directions whose variances sum to one."""
    size = len(signal)
    top = size - min(wanted, size), size - 1
    ratios, directions = scipy.linalg.eigh(signal, cost, subset_by_index=top)
    scores = features @ directions
    # The sign that makes each component skew to the right does not depend on the rows' order.
    signs = np.where((scores**3).sum(axis=0) < 0, -1, 1)
    directions *= signs / np.sqrt(scores.var(axis=0).sum() or 1)
    return ratios[::-1].copy(), directions[:, ::-1]
