"""Supervised feature selection by HSIC."""

from typing import Any, Self

import narwhals as nw
import numpy as np
from sklearn import get_config
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted

from bayeskme.compute.limits import MOST_FEATURES_HELD, most_rows_decomposed
from bayeskme.data.options import Seed, as_float, as_seed, check_choice, check_count, check_positive
from bayeskme.data.pairs import read_pairs
from bayeskme.data.reading import Missing
from bayeskme.data.sample import Column, Name, Sample, as_name, match_columns
from bayeskme.data.tables import as_frame, is_arrow
from bayeskme.effects.arguments import effect_estimator
from bayeskme.errors import InputError
from bayeskme.estimators.base import Estimator, EstimatorBase
from bayeskme.gram.matrices import TiledGram, bind
from bayeskme.gram.nystrom import check_rank
from bayeskme.kernels.base import Kernel
from bayeskme.kernels.delta import Delta
from bayeskme.kernels.variable import Variable
from bayeskme.learn.saving import SavedEstimator
from bayeskme.learn.scoring import ExactScorer, RandomFeatureScorer, ScaledColumns, needs_only_sums
from bayeskme.learn.selection import Scorer, Search, sets_scored
from bayeskme.learn.targets import holds_classes
from bayeskme.operators.limits import check_size
from bayeskme.report.progress import share_bar

_FEWEST_ROWS = 4
_SECONDS_PER_PAIR = 1.5e-8  # on one core, for each set of columns that is scored exactly
_PATIENCE_SECONDS = 60
_USUAL_RANK, _LEAST_RANK = 1024, 128


class HSICSelector(SelectorMixin, SavedEstimator):
    """Keep the `n_features` columns, by default half, on which the target jointly depends most.

    A set of d columns is scored by HSIC under a Gaussian kernel with σ = `scale` × √(d/2), on
    columns of equal spread. They may be numbers, dates or categories, in any units.

    Parameters
    ----------
    n_features : int, optional
        How many to keep.
    direction : {"backward", "forward"}
        "backward" starts from all columns and drops those whose loss leaves the largest HSIC, so
        it finds columns that matter only together. "forward" adds the best, which is faster for a
        few columns out of many, but finds only those that show an effect one at a time.
    estimator, seed
        As in `bk.hsic`.
    kernel_y : Kernel, optional
        By default, text, booleans and at most 20 distinct whole numbers are classes, and other
        targets get the default kernel. Pass `Delta()` or `Gaussian()` to say which.
    scale : float
        Multiplies the bandwidth of the columns' kernel.
    step : float
        A round moves this share of the columns now kept, and at least one.
    rank : int, optional
        Score on this many random features, at a cost that is linear in the rows. By default the
        search is exact, unless that would take over a minute and 1,024 features are cheaper. A
        rank of at least the number of rows is always exact.
    missing : {"raise", "keep"}
        Whether a gap is an error, or a value of its own. `transform` leaves gaps as they are.
    progress : bool, optional
        Whether to show a bar.

    Attributes
    ----------
    ranking_ : numpy.ndarray
        1 for the kept columns, and then 2, 3, … from the best of the rest.
    hsic_ : float
        The kept columns' score.
    kernel_y_ : Kernel
        The target's kernel.
    approximate_ : bool
        Whether random features were used.

    Examples
    --------
    >>> X = np.array([[0, 5], [1, 3], [2, 5], [3, 3]])
    >>> bk.learn.HSICSelector(1).fit_transform(X, list("abab")).ravel().tolist()
    [5, 3, 5, 3]
    """

    rank: int | None
    _columns: tuple[Name, ...] | None = None

    def __init__(
        self,
        n_features: int | None = None,
        *,
        direction: str = "backward",
        estimator: str | Estimator = "empirical_bayes",
        kernel_y: Kernel | None = None,
        scale: float = 1.0,
        step: float = 0.1,
        rank: int | None = None,
        missing: Missing = "raise",
        seed: Seed = 0,
        progress: bool | None = None,
    ) -> None:
        self.n_features = n_features
        self.direction = direction
        self.estimator = estimator
        self.kernel_y = kernel_y
        self.scale = scale
        self.step = step
        self.rank = rank
        self.missing = missing
        self.seed = seed
        self.progress = progress

    def fit(self, X: Any, y: Any) -> Self:
        """Rank the columns.

        Parameters
        ----------
        X : array or data frame
            The candidates.
        y : array or data frame
            The target.

        Returns
        -------
        self

        Examples
        --------
        >>> X = np.array([[0, 5], [1, 3], [2, 5], [3, 3]])
        >>> bk.learn.HSICSelector(1).fit(X, list("abab")).ranking_.tolist()
        [2, 1]
        """
        direction = check_choice(self.direction, "direction", ("backward", "forward"))
        estimator, scale = (
            effect_estimator(self.estimator),
            check_positive(self.scale, "scale"),
        )
        if not 0 <= as_float(self.step) < 1:
            raise InputError(
                f"step is {self.step!r}. Pass a share that is at least 0 and below 1; 0 moves one "
                "column in each round."
            )
        columns, target, kernel_y = self._read(X, y)
        width = len(columns.columns)
        count = max(1, width // 2) if self.n_features is None else self.n_features
        if check_count(count, "n_features") > width:
            raise InputError(f"n_features is {count}, but X has {width} feature(s). Ask for fewer.")
        scaled = ScaledColumns.of(columns)
        sets = sets_scored(direction, int(scaled.varies.sum()), count, float(self.step))
        scorer = self._scorer(scaled, bind(kernel_y, target), scale, estimator, sets)
        with share_bar("HSICSelector", self.progress) as advance:
            search = Search(scorer, float(self.step), advance)
            order = search.backward(count) if direction == "backward" else search.forward(count)
        self._record_columns(columns)
        self._columns = tuple(columns.names) if columns.layout == "frame" else None
        self.approximate_ = isinstance(scorer, RandomFeatureScorer)
        self.ranking_ = np.maximum(1, np.argsort(order) - count + 2)
        self.hsic_, self.kernel_y_ = search.value(order[:count]), kernel_y
        return self

    def transform(self, X: Any) -> Any:
        """The kept columns.

        Parameters
        ----------
        X : array or data frame
            With the columns that `fit` saw. A frame's are matched by name, in any order.

        Returns
        -------
        array or data frame
            As scikit-learn's `set_output` says. A frame that no array can hold, such as one with
            dates, stays a frame.

        Examples
        --------
        >>> frame = pd.DataFrame({"day": pd.date_range("2024", periods=4), "size": [5, 3, 5, 3]})
        >>> list(bk.learn.HSICSelector(1).fit(frame, list("abab")).transform(frame))
        ['size']
        """
        check_is_fitted(self)
        table = as_frame(X, "X")
        if table is None:
            return super().transform(X)
        positions = np.array(self._positions_in(table))[self.get_support()]
        kept = table[:, positions.tolist()].to_native()
        if is_arrow(X) and not all(kind.is_numeric() for kind in table.schema.dtypes()):
            return X.select(list(kept.columns))
        output = self._own_output or get_config()["transform_output"]
        if output != "default" or not _fits_an_array(table):
            return kept
        return check_array(kept, dtype=None, ensure_all_finite=self.missing != "keep")

    def _positions_in(self, table: nw.DataFrame[Any]) -> list[int]:
        """Where each column that `fit` saw stands. Other numbers than its own are positions."""
        given = [as_name(name) for name in table.columns]
        names = self._columns or tuple(getattr(self, "feature_names_in_", ()))
        are_texts = all(any(isinstance(name, str) for name in each) for each in (names, given))
        by_name = are_texts or set(names) == set(given)
        columns = tuple(map(Column, names or range(self.n_features_in_)))
        like = Sample(np.empty((0, len(columns))), columns, "frame" if by_name else "matrix")
        return match_columns(like, given, "frame", "X")

    def _scorer(
        self,
        scaled: ScaledColumns,
        target: TiledGram,
        scale: float,
        estimator: EstimatorBase,
        sets: int,
    ) -> Scorer:
        rank, seed = check_rank(self.rank), as_seed(self.seed)
        rows = len(target)
        is_long = sets * rows**2 * _SECONDS_PER_PAIR > _PATIENCE_SECONDS
        if (
            rank is None
            and needs_only_sums(estimator)
            and (is_long or rows > most_rows_decomposed())
        ):
            rank = max(_LEAST_RANK, min(_USUAL_RANK, MOST_FEATURES_HELD // rows))
        check_size(rows, "X", rank)
        if rank is None or rows <= rank:
            return ExactScorer(scaled, target.centred().held(), scale, estimator, seed)
        return RandomFeatureScorer.of(scaled, target, scale, estimator, seed, rank)

    def _read(self, X: Any, y: Any) -> tuple[Sample, Sample, Kernel]:
        if y is None:
            raise InputError("HSICSelector requires y to be passed, but the target y is None.")
        if as_frame(X, "X") is None:
            try:
                table = check_array(X, dtype=None, ensure_all_finite=False, input_name="X")
            except (TypeError, ValueError) as error:
                raise InputError(f"X must be a dense table, a column a feature. {error}") from None
            # An array would turn a list's numbers beside text into text, and would lose a mask.
            X = X if isinstance(X, list | np.ma.MaskedArray) else table
        y = np.asarray(y) if hasattr(y, "__array__") and not hasattr(y, "shape") else y
        second = Variable(y, self.kernel_y, "y", "kernel_y", self.missing)
        columns, target, _ = read_pairs(Variable(X, None, "X", "kernel", self.missing), second)
        if len(columns) < _FEWEST_ROWS:
            raise InputError(
                f"X has {len(columns)} sample(s), but HSIC needs {_FEWEST_ROWS}. Pass more rows."
            )
        if not target.varies.any():
            raise InputError(
                "y has one class or value only, so no column can explain it. Pass rows on which "
                "it varies."
            )
        if self.kernel_y is None and holds_classes(target):
            second = second._replace(kernel=Delta())
        return columns, target, second.choose_kernel(target)

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.ranking_ == 1

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = True
        tags.input_tags.string = True
        tags.input_tags.allow_nan = self.missing == "keep"
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _fits_an_array(table: nw.DataFrame[Any]) -> bool:
    """Whether scikit-learn can make an array of the frame. It knows text only in pandas."""
    kinds = table.schema.dtypes()
    if table.implementation.is_pandas():
        return not any(kind.is_temporal() for kind in kinds)
    return all(kind.is_numeric() for kind in kinds)
