"""An element of a kernel's Hilbert space, and its algebra."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from bayeskme.data.options import Seed, as_float, as_seed, check_count, check_flag
from bayeskme.data.reading import Missing
from bayeskme.data.sample import Name, Sample
from bayeskme.data.weights import read_signed_weights
from bayeskme.embedding import herding
from bayeskme.embedding.atom_pairs import products
from bayeskme.embedding.atoms import Atoms
from bayeskme.embedding.expectation import AtomMeans, Function, plain_atom_means
from bayeskme.embedding.implied import Answers, Implied, default_size
from bayeskme.embedding.operator import Operator
from bayeskme.embedding.profile import Profile, profile
from bayeskme.embedding.quantiles import QuantileRequest
from bayeskme.errors import InputError
from bayeskme.gram.matrices import same_kernel
from bayeskme.jax.kernel_mean import KernelMean, from_atoms
from bayeskme.kernels.base import Kernel, check_kernel
from bayeskme.kernels.choice import common_kernel, pinned, read_for
from bayeskme.report import plots
from bayeskme.storage.archive import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ROWS_FOR_QUANTILES = 2**14
_FEWEST_CANDIDATES = 2048
# A total mass below this share of what was added and subtracted is a remainder of cancellation.
_REMAINDER = 0.05
_MOST_ROWS_PLOTTED = 2000
_SAME_KERNEL = "kernel=other.kernel"


@dataclass(frozen=True, eq=False, repr=False)
class Embedding(Result):
    """A function μ in the Hilbert space of `kernel`, usually an estimate of E k(X, ·).

    Get one from `bk.embed`, `bk.embed_distribution` or `Embedding.from_points`. Embeddings
    under one kernel can be added and subtracted, and multiplied or divided by a number.

    Attributes
    ----------
    kernel : Kernel
        The kernel, with its bandwidths filled in.
    approximation_error : float
        Zero, unless it came from a sketch or `rank=`. It is then the root of the expected squared
        distance to the exact computation.

    Examples
    --------
    >>> kernel = bk.kernels.Gaussian(1.0)
    >>> a, b = (bk.Embedding.from_points([x], kernel=kernel) for x in (0.0, 1.0))
    >>> ((a + b) / 2)([0.0, 0.5]).round(3)
    array([0.803, 0.882])
    """

    kernel: Kernel
    atoms: Atoms
    coefficients: np.ndarray
    approximation_error: float = field(default=0.0, kw_only=True)
    # What arithmetic carries on from estimates: see `row_weights` and `mass_before_shrinkage`.
    data_weights: np.ndarray | None = field(default=None, kw_only=True)
    unshrunk_mass: float | None = field(default=None, kw_only=True)
    answers: Answers | None = field(default=None, kw_only=True)

    __array_ufunc__: ClassVar[None] = None

    @staticmethod
    def from_points(
        points: Any, weights: Any = None, *, kernel: Kernel, missing: Missing = "raise"
    ) -> "Embedding":
        """The weighted sum Σ wᵢ k(xᵢ, ·).

        Parameters
        ----------
        points : array or data frame
            One row for each xᵢ.
        weights : array of shape (n,), optional
            They may be signed, and are kept as given. The default is 1/n each.
        kernel : Kernel
            A kernel whose bandwidths are filled in.
        missing : {"raise", "keep"}
            Whether a gap is an error, or a value of its own. A kernel that was chosen with
            "keep" keeps gaps anyway.

        Returns
        -------
        Embedding

        Examples
        --------
        >>> kernel = bk.kernels.Linear()
        >>> bk.Embedding.from_points([1.0, 4.0], [2, -1], kernel=kernel)([10.0])
        array([-20.])
        """
        rows = read_for(points, "points", check_kernel(kernel), missing=missing)
        coefficients = read_signed_weights(weights, points, len(rows))
        mass = 0.0 if _is_remainder(coefficients) else None
        return Embedding(
            pinned(kernel, rows), Atoms.of_data(rows), coefficients, unshrunk_mass=mass
        )

    @property
    def columns(self) -> dict[Name, str]:
        """The kind of each column: number, date, duration, boolean, category or object."""
        return {column.name: column.kind for column in self.atoms.rows.columns}

    @property
    def missing(self) -> Missing:
        """Whether rows may have gaps: "keep" or "raise"."""
        return self.kernel.missing

    def __call__(self, x: Any) -> np.ndarray:
        """The values μ(x) = ⟨μ, k(x, ·)⟩.

        Parameters
        ----------
        x : array or data frame
            m rows with this embedding's columns.

        Returns
        -------
        ndarray of shape (m,)

        Examples
        --------
        >>> bk.Embedding.from_points(list("aab"), kernel=bk.kernels.Delta())(["a", "z"]).round(2)
        array([0.67, 0.  ])
        """
        return self.atoms.values(self.kernel, self.read_rows(x), self.coefficients[:, None])[:, 0]

    def inner(self, other: "Embedding") -> float:
        """The inner product ⟨μ, ν⟩. For two distributions' embeddings it is E k(X, Y).

        Parameters
        ----------
        other : Embedding
            ν, under the same kernel.

        Returns
        -------
        float

        Examples
        --------
        >>> kernel = bk.kernels.Linear()
        >>> a, b = (bk.Embedding.from_points([x], kernel=kernel) for x in (2.0, 5.0))
        >>> a.inner(b)
        10.0
        """
        kernel, mine, theirs = self.in_common(other)
        left = self.coefficients[:, None]
        # One array on both sides shows that the sum is symmetric.
        right = left if other is self else other.coefficients[:, None]
        return float(mine.inner(kernel, left, theirs, right)[0, 0])

    def outer(self, other: "Embedding") -> Operator:
        """The operator μ ⊗ ν, which takes f to ⟨ν, f⟩ μ.

        Parameters
        ----------
        other : Embedding
            ν. Its kernel and columns may differ from μ's.

        Returns
        -------
        Operator

        Examples
        --------
        >>> kernel = bk.kernels.Linear()
        >>> a, b = (bk.Embedding.from_points([x], kernel=kernel) for x in (2.0, 5.0))
        >>> round(a.outer(b).norm(), 6)
        10.0
        """
        _require_embedding(other, "other")
        f = Embedding(other.kernel, *other.atoms.itemised(other.coefficients))
        g = Embedding(self.kernel, *self.atoms.itemised(self.coefficients))
        return Operator.of(
            f.zero_function(), g.zero_function(), inputs=[f.coefficients], outputs=[g.coefficients]
        )

    def norm(self) -> float:
        """The norm ‖μ‖ = √⟨μ, μ⟩.

        Returns
        -------
        float

        Examples
        --------
        >>> bk.Embedding.from_points([[3.0, 4.0]], kernel=bk.kernels.Linear()).norm()
        5.0
        """
        return self._norm

    @cached_property
    def _norm(self) -> float:
        return float(np.sqrt(max(0.0, self.inner(self))))

    def distance(self, other: "Embedding") -> float:
        """The distance ‖μ − ν‖. Between two plain averages it is the plug-in MMD.

        Parameters
        ----------
        other : Embedding
            ν, under the same kernel. If it is the truth, the squared distance is the loss.

        Returns
        -------
        float

        Examples
        --------
        >>> kernel = bk.kernels.Linear()
        >>> a, b = (bk.Embedding.from_points([x], kernel=kernel) for x in (2.0, 5.0))
        >>> round(a.distance(b), 6)
        3.0
        """
        return self._bare_sum(other, -1).norm()

    def __add__(self, other: "Embedding") -> "Embedding":
        return self._plus(other, 1) if isinstance(other, Embedding) else NotImplemented

    def __radd__(self, other: Any) -> "Embedding":
        # The built-in `sum` starts from zero.
        return 1 * self if isinstance(other, int) and other == 0 else NotImplemented

    def __sub__(self, other: "Embedding") -> "Embedding":
        return self._plus(other, -1) if isinstance(other, Embedding) else NotImplemented

    def __mul__(self, factor: float) -> "Embedding":
        if not np.isfinite(as_float(factor)):
            raise InputError(
                "An embedding can be multiplied only by one finite number. For the inner product "
                "of two embeddings, use .inner(other)."
            )
        factor, weights, mass = float(factor), self.row_weights(), self.mass_before_shrinkage()
        return Embedding(
            self.kernel,
            self.atoms,
            factor * self.coefficients,
            approximation_error=abs(factor) * self.approximation_error,
            data_weights=None if weights is None else factor * weights,
            unshrunk_mass=None if mass is None else factor * mass,
            answers=self.answers,
        )

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> "Embedding":
        return self * (1 / as_float(divisor) if as_float(divisor) else np.nan)

    def __neg__(self) -> "Embedding":
        return self * -1

    def expect(self, f: Function | None = None) -> Any:
        """The expectation E f(X), which is Σ wᵢ f(xᵢ) / Σ wᵢ for weighted rows.

        A posterior answers from values that the columns hold. It gives the plain average, moved
        toward its centre by at most a fifth of a standard error, and not at all where the centre
        does not fit: in a count, a skewed column, or one with zeros.

        Parameters
        ----------
        f : function or Embedding, optional
            It gets all rows at once, as a pandas frame if the data was a frame, and returns one
            entry for each. Without it, the result is E X, with a probability for each category.
            Under `missing="keep"`, rows where a gap makes it NaN are left out.

        Returns
        -------
        float, ndarray or Series
            In the shape of one entry of `f`, or of one row.

        Examples
        --------
        >>> children = [0, 0, 0, 1, 1, 2, 0, 4]
        >>> round(bk.embed(children).expect(lambda x: x == 0), 3)
        0.5
        """
        if isinstance(f, Embedding):
            return self.inner(f) / self.nonzero_mass()
        estimate, means = self.expectation(f)
        return means.present(estimate)

    def quantile(self, q: Any, column: Name | None = None) -> Any:
        """The least value x of a column with P(X ≤ x) ≥ q. It is one that the column holds.

        Parameters
        ----------
        q : float or list of float
            From 0 to 1.
        column : str or int, optional
            By default, every column of numbers, dates or durations. Gaps are left out.

        Returns
        -------
        scalar, ndarray, Series or DataFrame
            With an axis for `q` if it is a list, and then one for the columns unless there is
            only one. The result is pandas' if the data was a frame.

        Examples
        --------
        >>> bk.embed([0, 0, 0, 1, 1, 2, 0, 4]).quantile([0.5, 0.75, 1])
        array([0., 1., 4.])
        """
        request, implied = QuantileRequest.read(self.atoms.rows, q, column), self.implied()
        rows, weights = implied.atoms.as_points(implied.weights, _ROWS_FOR_QUANTILES, 0)
        return request.present(request.estimate(rows, weights))

    def sample(self, size: int, *, seed: Seed = 0) -> Any:
        """Independent rows from the distribution that this embedding stands for.

        A posterior gives rows of the data, and, as far as it shrank, rows that combine the
        columns' values anew as its centre suggests. A zero, or any frequent value, comes as often
        as in the data.
        Signed weights are first replaced by the probabilities whose embedding is nearest.

        Parameters
        ----------
        size : int
            The number of rows.
        seed : int, NumPy generator or JAX key

        Returns
        -------
        ndarray or DataFrame
            In the form that the data came in.

        Examples
        --------
        >>> np.unique(bk.embed([0, 0, 0, 1, 1, 2, 0, 4]).sample(500))
        array([0., 1., 2., 4.])
        """
        size = check_count(size, "size")
        return self.implied().sample(self.kernel, size, as_seed(seed)).to_user()

    def to_points(
        self, size: int | None = None, *, seed: Seed = 0, exact: bool = False
    ) -> tuple[Any, np.ndarray]:
        """Rows xᵢ and weights wᵢ, for which Σ wᵢ k(xᵢ, ·) is this embedding or is close to it.

        An embedding of real rows gives them, with its own signed weights. A posterior with a
        fitted centre, a conditional and a belief give the distribution behind `sample`.

        Parameters
        ----------
        size : int, optional
            How many quasi-random rows stand in for a centre, or for a distribution in closed
            form. By default, at least 1,024.
        seed : int, NumPy generator or JAX key
        exact : bool
            Whether to keep signed weights, and values that no column can hold. The rows
            then rebuild the embedding as closely as `size` allows.

        Returns
        -------
        rows : ndarray or DataFrame
        weights : ndarray

        Examples
        --------
        >>> rows, weights = bk.embed([0, 0, 0, 1, 1, 2, 0, 4]).to_points()
        >>> round(float(weights[rows == 0].sum()), 3)
        0.5
        """
        size, seed = None if size is None else check_count(size, "size"), as_seed(seed)
        is_all_real = len(self.atoms) == self.atoms.observed.sum()
        has_centre = not is_all_real and self.row_weights() is not None
        has_own_rows = self.answers is not None or (has_centre and self.mass_before_shrinkage())
        if check_flag(exact, "exact") or not has_own_rows:
            size = size or default_size(self.atoms)
            rows, weights = self.atoms.as_points(self.coefficients, size, seed)
        else:
            rows, weights = self.implied().points(size, seed)
            weights = weights * self._nominal_mass()
        return rows.to_user(), weights

    def herd(self, m: int, *, return_index: bool = False) -> Any:
        """Rows whose plain average is close to this embedding, scaled to a mass of one.

        Each is the row x that then minimises ‖mean of k(x, ·) over the picks − μ‖. They are rows
        of the data, and can repeat. Only a distribution from `bk.embed_distribution` has rows
        drawn for it.

        Parameters
        ----------
        m : int
            The number of rows.
        return_index : bool
            Whether to also give their positions in the data, for `X[index]` or `X.iloc[index]`.

        Returns
        -------
        rows : ndarray or DataFrame
        index : ndarray of int
            Only with `return_index`.

        Examples
        --------
        >>> post = bk.embed([9.0, 0.0, 1.0, 10.0, 2.0, 11.0])
        >>> rows, index = post.herd(2, return_index=True)
        >>> np.sort(rows), np.sort(index)
        (array([ 1., 10.]), array([2, 3]))
        """
        m, implied = check_count(m, "m"), self.implied()
        candidates, positions = self.atoms.rows.take(self.atoms.observed), self.atoms.positions
        if implied.atoms.components and len(candidates) < m:
            candidates, positions = implied.points(max(_FEWEST_CANDIDATES, 4 * m))[0], None
        elif not len(candidates):
            candidates, positions = self.atoms.rows, None
        if check_flag(return_index, "return_index") and positions is None:
            raise InputError(
                "return_index needs rows that stand in one table, but this embedding came from a "
                "stream, a distribution, a sum of embeddings or a file of version 0.1. Leave it "
                "out, or embed the table in memory."
            )
        atoms, weights = implied.atoms, implied.weights
        if implied.pull is not None:
            rows, weights = implied.points()
            atoms = Atoms.of(rows)
        picks = herding.herd(self.kernel, candidates, Embedding(self.kernel, atoms, weights), m)
        rows = candidates.take(picks).to_user()
        return (rows, positions[picks]) if return_index and positions is not None else rows

    def to_jax(self) -> KernelMean:
        """This embedding as a pytree, for use under `jit`, `grad` and `vmap`.

        Its arrays have JAX's default float type, which is float32 unless x64 is on. Closed-form
        parts stay exact, and categories become their numeric codes. A `Custom` or `Precomputed`
        kernel cannot be traced, and is refused.

        Returns
        -------
        bk.jax.KernelMean

        Examples
        --------
        >>> import jax
        >>> mean = bk.Embedding.from_points([[0.0]], kernel=bk.kernels.Gaussian(1.0)).to_jax()
        >>> slope = jax.grad(lambda x: mean(x.reshape(1, 1))[0])(1.0)
        >>> round(float(slope), 3)
        -0.607
        """
        atoms, coefficients = self.atoms.itemised(self.coefficients)
        return from_atoms(self.kernel, atoms.rows, atoms.components, coefficients)

    def plot(self, ax: "Axes | None" = None, *, column: Name | None = None) -> "Axes":
        """Draw μ along one column, with the others held at the most typical row.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw; by default, a new figure.
        column : str or int, optional
            By default, the first numeric column that varies.

        Returns
        -------
        matplotlib Axes

        Examples
        --------
        >>> bk.embed([1.0, 2.0, 4.0], estimator="empirical").plot().get_ylabel()
        'μ(x)'
        """
        along = self._profile(column)
        return plots.embedding(ax, *along[1:], estimate=self(along.rows))

    def _lines(self) -> list[str]:
        closed = len(self.atoms) - len(self.atoms.rows)
        parts = []
        if len(self.atoms.rows):
            parts.append(f"{len(self.atoms.rows)} weighted rows")
        if closed:
            parts.append(f"{closed} distribution(s) in closed form")
        return [
            f"Embedding of {' and '.join(parts)}, {len(self.columns)} column(s), total mass "
            f"{self.atoms.mass(self.coefficients):.4g}",
            f"kernel: {self.kernel!r}",
            *approximation_note(self.approximation_error),
        ]

    # What follows serves the rest of the library, and is not public.

    def with_coefficients(self, coefficients: np.ndarray) -> "Embedding":
        """Another function of the same atoms."""
        return Embedding(self.kernel, self.atoms, coefficients)

    def zero_function(self) -> "Embedding":
        """The zero function on these atoms, which stands for their space."""
        return self.with_coefficients(np.zeros(len(self.atoms)))

    def read_rows(self, x: Any, argument: str = "x") -> Sample:
        """A user's rows, checked and put in the order of this embedding's columns."""
        return read_for(x, argument, self.kernel, like=self.atoms.rows)

    def nonzero_mass(self) -> float:
        """The total mass, for dividing by it."""
        mass = self.atoms.mass(self.coefficients)
        is_rounding = abs(mass) <= 1e-12 * np.abs(self.coefficients).sum()
        if is_rounding or self.mass_before_shrinkage() == 0:
            raise InputError(
                "This embedding's total mass is zero, or only what is left when masses cancel, as "
                "in a difference a - b. So it stands for no distribution. Ask each side first, as "
                "in a.expect(f) - b.expect(f), or use .inner(f)."
            )
        return mass

    def mass_before_shrinkage(self) -> float | None:
        """The total mass if each estimate in this sum had mass one; `None` if there is none."""
        return self.unshrunk_mass

    def row_weights(self) -> np.ndarray | None:
        """Weights on the atoms that only real rows have, or `None` if the coefficients serve."""
        return self.data_weights

    def implied_atoms(self) -> np.ndarray | slice:
        """Which of the atoms answer questions about values."""
        weights = self.row_weights()
        if weights is None or weights[len(self.atoms.rows) :].any():
            return slice(None)
        return np.flatnonzero(weights)

    def implied(self) -> Implied:
        """The distribution that this embedding stands for."""
        self.nonzero_mass()
        if self.answers is not None:
            rows, weights = self.answers.points
            return Implied(Atoms.of(rows), weights / weights.sum(), True)
        weights, used = self._answering_weights(), self.implied_atoms()
        atoms = self.atoms if isinstance(used, slice) else Atoms.of(self.atoms.rows.take(used))
        is_estimate = self.mass_before_shrinkage() is not None
        return Implied(atoms, weights[used] / weights.sum(), is_estimate)

    def expectation(self, f: Function | None) -> tuple[np.ndarray, AtomMeans]:
        """E f, (q,), and f under each atom that it came from."""
        if f is None and self.answers is not None and self.answers.keep_means:
            return Implied(self.atoms, self.coefficients / self.nonzero_mass(), True).expect(f)
        return self.implied().expect(f)

    def atom_means(
        self, f: Function | None, argument: str = "f", remedy: str = _SAME_KERNEL
    ) -> AtomMeans:
        """The mean of `f` under each atom. For an embedding, that is their inner product."""
        if not isinstance(f, Embedding):
            return plain_atom_means(self.atoms, f)
        kernel, mine, theirs = self.in_common(f, argument, remedy)
        values = products(kernel, mine, *theirs.itemised(f.coefficients[:, None]))
        return AtomMeans(values, lambda numbers: float(numbers[0]))

    def _profile(self, column: Name | None) -> Profile:
        data = self.atoms.rows.take(self.atoms.observed)
        if not len(data):
            data, _ = self.atoms.as_points(self.coefficients, 256, 0)
        stride = math.ceil(len(data) / _MOST_ROWS_PLOTTED)
        data = data.take(slice(None, None, stride))
        typical = int(np.argmax(np.abs(self(data))))
        along = profile(self.kernel, data, typical, column)
        marks_drawn_rows = along.data is not None and not self.atoms.observed.any()
        return along._replace(data=[]) if marks_drawn_rows else along

    def _answering_weights(self) -> np.ndarray:
        weights = self.row_weights()
        return self.coefficients if weights is None else weights

    def _bare_sum(self, other: "Embedding", sign: int) -> "Embedding":
        """The function alone, without what `_plus` carries on for questions about values."""
        kernel, mine, theirs = self.in_common(other)
        atoms, coefficients = mine.plus(self.coefficients, theirs, sign * other.coefficients)
        error = float(np.hypot(self.approximation_error, other.approximation_error))
        return Embedding(kernel, atoms, coefficients, approximation_error=error)

    def _plus(self, other: "Embedding", sign: int) -> "Embedding":
        total, weights = self._bare_sum(other, sign), None
        if self.row_weights() is not None or other.row_weights() is not None:
            _, mine, theirs = self.in_common(other)
            _, weights = mine.plus(
                self._answering_weights(), theirs, sign * other._answering_weights()
            )
        masses = np.array([self._nominal_mass(), sign * other._nominal_mass()])
        is_estimate = any(each.mass_before_shrinkage() is not None for each in (self, other))
        mass = 0.0 if _is_remainder(masses) else float(masses.sum()) if is_estimate else None
        answers = None
        if (self.answers or other.answers) and mass != 0 and masses.all():
            first, second = (
                (each.answers or Answers.of(*each.implied().points())).with_total(own)
                for each, own in zip((self, other), masses, strict=True)
            )
            answers = Answers.of(total.atoms.rows.take(slice(0)), np.zeros(0))
            answers = answers.plus(first).plus(second)
        return replace(total, data_weights=weights, unshrunk_mass=mass, answers=answers)

    def _nominal_mass(self) -> float:
        mass = self.mass_before_shrinkage()
        return self.atoms.mass(self.coefficients) if mass is None else mass

    def in_common(
        self, other: "Embedding", argument: str = "other", remedy: str = _SAME_KERNEL
    ) -> tuple[Kernel, Atoms, Atoms]:
        """One kernel, and both embeddings' atoms in one order of columns."""
        _require_embedding(other, argument)
        # Columns keep their names if either side has any.
        is_named, other_is_named = (each.atoms.rows.layout == "frame" for each in (self, other))
        leader = other if other_is_named and not is_named else self
        like = leader.atoms.rows
        mine, theirs = self.atoms.aligned_to(like, argument), other.atoms.aligned_to(like, argument)
        if not same_kernel(self.kernel, other.kernel, like):
            raise InputError(
                f"{argument} has the kernel {other.kernel!r}, which is not {self.kernel!r}. "
                f"Embeddings must share one kernel: fit with {remedy}, or fix one first "
                "with bk.kernels.choose(X, Y)."
            )
        follower = self if leader is other else other
        return common_kernel(leader.kernel, follower.kernel), mine, theirs


def approximation_note(error: float) -> list[str]:
    """The last line of a printed result, or none if the result is exact."""
    return [f"Approximate: about {error:.2g} from the exact path, in the RKHS."] * (error != 0)


def _is_remainder(terms: np.ndarray) -> bool:
    return bool(abs(terms.sum()) < _REMAINDER * np.abs(terms).sum())


def _require_embedding(other: Any, argument: str) -> None:
    if not isinstance(other, Embedding):
        raise InputError(
            f"{argument} is a {type(other).__name__}, not an Embedding. Embed it first, with "
            "bk.embed(rows, kernel=embedding.kernel)."
        )
