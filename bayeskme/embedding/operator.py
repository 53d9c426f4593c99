"""An element of the tensor product of two kernels' spaces, and its Hilbert–Schmidt algebra."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Generic

import numpy as np

from bayeskme.data.options import as_float
from bayeskme.data.reading import Missing
from bayeskme.embedding import atom_pairs, operator_inner, operator_spectrum
from bayeskme.embedding.atoms import Atoms, join
from bayeskme.embedding.implied import Answers
from bayeskme.embedding.operator_space import F
from bayeskme.embedding.operator_spectrum import NOT_SYMMETRIC, Eigen, Singular
from bayeskme.embedding.tensor import Tensor
from bayeskme.errors import InputError
from bayeskme.kernels.base import Kernel
from bayeskme.storage.archive import Result


@dataclass(frozen=True, eq=False, repr=False)
class Operator(Result, Generic[F]):
    """A Hilbert–Schmidt operator from functions of X to functions of Y.

    Get one from `bk.covariance`, `bk.chain_rule` or `g.outer(f)`. It is Σ Mᵢⱼ ψᵢ ⊗ φⱼ, where M is
    `tensor`, and ψ and φ are the atoms of `space_y` and `space_x`, the two zero functions.
    `C @ f` applies it to a function. Operators add and subtract, and numbers scale them.

    Attributes
    ----------
    kernel_x, kernel_y : Kernel
        The kernels of the functions that it takes and gives.
    T : Operator
        The adjoint, from functions of Y to functions of X.

    Examples
    --------
    >>> f = bk.Embedding.from_points([2.0], kernel=bk.kernels.Linear())
    >>> (f.outer(f) @ f)([1.0])
    array([8.])
    """

    space_x: F
    space_y: F
    tensor: Tensor
    # For a joint distribution, its X and its Y, row for row. They answer questions about values.
    pairs: tuple[Answers, Answers] | None = field(default=None, kw_only=True)

    __array_ufunc__: ClassVar[None] = None

    @staticmethod
    def of(
        space_x: F,
        space_y: F,
        paired: np.ndarray | None = None,
        *,
        inputs: Sequence[np.ndarray] = (),
        outputs: Sequence[np.ndarray] = (),
    ) -> "Operator[F]":
        """Σ pairedᵢ ψᵢ ⊗ φᵢ over rows, plus Σ output ⊗ input over functions of the atoms."""
        entries = np.zeros(0) if paired is None else paired
        places = np.tile(np.arange(len(entries))[:, None], 2)
        left = np.reshape(outputs, (len(outputs), len(space_y.atoms))).T
        right = np.reshape(inputs, (len(inputs), len(space_x.atoms))).T
        return Operator(space_x, space_y, Tensor(places, entries, left, right))

    @property
    def kernel_x(self) -> Kernel:
        return self.space_x.kernel

    @property
    def kernel_y(self) -> Kernel:
        return self.space_y.kernel

    @property
    def missing(self) -> Missing:
        """Whether gaps are kept."""
        return self.kernel_x.missing

    @property
    def T(self) -> "Operator[F]":
        """The adjoint, from functions of Y to functions of X."""
        pairs = None if self.pairs is None else (self.pairs[1], self.pairs[0])
        return Operator(self.space_y, self.space_x, self.tensor.T, pairs=pairs)

    def __matmul__(self, f: Callable[[Any], Any]) -> F:
        """C f, for an `Embedding` under `kernel_x` or a function of X's rows, as in `expect`."""
        if isinstance(f, Operator):
            raise InputError("Operators apply to functions only. For C D f, write C @ (D @ f).")
        if f is None:
            raise InputError("f is None. Pass a function of the rows, or an Embedding.")
        values = self.space_x.atom_means(f, remedy="kernel=operator.kernel_x").values
        if values.shape[1] != 1:
            raise InputError(f"f returned {values.shape[1]} numbers for each row. Return one.")
        image = self.space_y.with_coefficients((self.tensor @ values)[:, 0])
        if self.pairs is None or values.min() < 0:
            return image
        # Under a function that is never negative, this is Y's distribution with X reweighted.
        (x, weights), (y, _) = (side.points for side in self.pairs)
        at_pairs = replace(self.space_x, atoms=Atoms.of(x), coefficients=weights)
        weights = weights * np.maximum(at_pairs.atom_means(f).values[:, 0], 0)
        answers = Answers.of(y, weights) if weights.any() else None
        return replace(image, answers=answers, unshrunk_mass=float(weights.sum()))

    def inner(self, other: "Operator[F]") -> float:
        """The Hilbert–Schmidt inner product. With g ⊗ f it is ⟨g, C f⟩.

        Parameters
        ----------
        other : Operator
            Under the same two kernels.

        Returns
        -------
        float
            tr(Cᵀ other).

        Examples
        --------
        >>> f = bk.Embedding.from_points([2.0], kernel=bk.kernels.Linear())
        >>> f.outer(f).inner(f.outer(f / 2))
        8.0
        """
        x, y = self._side(other, "x"), self._side(other, "y")
        return operator_inner.inner(self.tensor, other.tensor, x, y)

    def norm(self) -> float:
        """The Hilbert–Schmidt norm. For a centred cross-covariance, its square is HSIC.

        Returns
        -------
        float
            √tr(Cᵀ C).

        Examples
        --------
        >>> f = bk.Embedding.from_points([2.0], kernel=bk.kernels.Linear())
        >>> f.outer(f).norm()
        4.0
        """
        return self._norm

    @cached_property
    def _norm(self) -> float:
        return float(np.sqrt(max(0.0, self.inner(self))))

    def distance(self, other: "Operator[F]") -> float:
        """‖C − other‖. Its square is the loss when `other` is the truth.

        Parameters
        ----------
        other : Operator
            Under the same two kernels.

        Returns
        -------
        float

        Examples
        --------
        >>> f = bk.Embedding.from_points([2.0], kernel=bk.kernels.Linear())
        >>> f.outer(f).distance(f.outer(f / 2))
        2.0
        """
        return self._plus(other, -1).norm()

    def __add__(self, other: "Operator[F]") -> "Operator[F]":
        return self._plus(other, 1) if isinstance(other, Operator) else NotImplemented

    def __radd__(self, other: Any) -> "Operator[F]":
        # The built-in `sum` starts from zero.
        return 1 * self if isinstance(other, int) and other == 0 else NotImplemented

    def __sub__(self, other: "Operator[F]") -> "Operator[F]":
        return self._plus(other, -1) if isinstance(other, Operator) else NotImplemented

    def __mul__(self, factor: float) -> "Operator[F]":
        if not np.isfinite(as_float(factor)):
            raise InputError(
                "An operator can be multiplied only by one finite number. To apply it to a "
                "function, write C @ f; for the inner product of two, use .inner(other)."
            )
        factor, pairs = float(factor), None
        if self.pairs is not None and factor > 0:
            pairs = self.pairs[0].times(factor), self.pairs[1].times(factor)
        return Operator(self.space_x, self.space_y, self.tensor.times(factor), pairs=pairs)

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> "Operator[F]":
        return self * (1 / as_float(divisor) if as_float(divisor) else np.nan)

    def __neg__(self) -> "Operator[F]":
        return self * -1

    def eigen(self, k: int | None = None) -> Eigen[F]:
        """The largest non-zero eigenvalues λ, and the eigenfunctions for which C f = λ f.

        For `bk.covariance(X)` this is kernel PCA: `functions[j](rows)` are the scores, up to a
        constant, and `values[j]` is their variance.

        Parameters
        ----------
        k : int, optional
            How many. By default, all.

        Returns
        -------
        values : numpy.ndarray
            Largest first.
        functions : list of Embedding
            Orthonormal.

        Examples
        --------
        >>> C = bk.covariance([1.0, 5.0], kernel_x=bk.kernels.Linear(), estimator="empirical")
        >>> C.eigen().values.round(6)
        array([4.])
        """
        try:
            space, (columns, rows) = _joined(*self.space_x.in_common(self.space_y), self.space_x)
        except InputError:
            raise InputError(NOT_SYMMETRIC) from None
        size = len(space.atoms)
        return operator_spectrum.eigen(self.tensor.moved(rows, columns, (size, size)), space, k)

    def svd(self, k: int | None = None) -> Singular[F]:
        """The largest non-zero singular values σ, and the functions for which C f = σ g.

        For a centred cross-covariance, these are the functions of unit norm that covary most.

        Parameters
        ----------
        k : int, optional
            How many. By default, all.

        Returns
        -------
        values : numpy.ndarray
            Largest first.
        functions_x, functions_y : list of Embedding
            Each list is orthonormal.

        Examples
        --------
        >>> f = bk.Embedding.from_points([2.0], kernel=bk.kernels.Linear())
        >>> (3 * f).outer(f).svd().values.round(6)
        array([12.])
        """
        return operator_spectrum.svd(self.tensor, self.space_x, self.space_y, k)

    def _lines(self) -> list[str]:
        return [
            f"{self._title()} from functions of {len(self.space_x.columns)} column(s) to functions "
            f"of {len(self.space_y.columns)}",
            f"kernel_x: {self.kernel_x!r}",
            f"kernel_y: {self.kernel_y!r}",
        ]

    def _title(self) -> str:
        return "Operator"

    def _side(self, other: "Operator[F]", side: str) -> operator_inner.Side:
        if not isinstance(other, Operator):
            raise InputError(
                f"other is a {type(other).__name__}, not an operator. Make one with bk.covariance "
                "or g.outer(f); to apply an operator to a function, write C @ f."
            )
        mine, theirs = (getattr(each, f"space_{side}") for each in (self, other))
        remedy = f"kernel_{side}=other.kernel_{side}"
        return operator_inner.Side(*mine.in_common(theirs, f"other's {side.upper()}", remedy))

    def _plus(self, other: "Operator[F]", sign: int) -> "Operator[F]":
        space_x, columns = _joined(*self._side(other, "x"), self.space_x)
        space_y, rows = _joined(*self._side(other, "y"), self.space_y)
        shape = len(space_y.atoms), len(space_x.atoms)
        mine = self.tensor.moved(rows[0], columns[0], shape)
        theirs = other.tensor.moved(rows[1], columns[1], shape)
        pairs = None
        if self.pairs is not None and other.pairs is not None and sign > 0:
            pairs = self.pairs[0].plus(other.pairs[0]), self.pairs[1].plus(other.pairs[1])
        return Operator(space_x, space_y, mine + theirs.times(sign), pairs=pairs)


def _joined(kernel: Kernel, first: Atoms, second: Atoms, space: F) -> tuple[F, list[np.ndarray]]:
    """The zero function on the distinct atoms of both, and where each one's atoms now stand."""
    both, places = join([first, second])
    atoms, index = atom_pairs.distinct(both)
    zero = replace(space, kernel=kernel, atoms=atoms, coefficients=np.zeros(len(atoms)))
    return zero, [index[place] for place in places]
