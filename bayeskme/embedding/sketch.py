"""A summary of a stream of rows, in constant memory."""

from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayeskme.compute import tiles
from bayeskme.compute.linalg import positive_eigenpairs
from bayeskme.data.options import Seed, as_seed, check_choice, check_count
from bayeskme.data.reading import Missing
from bayeskme.data.record import Record
from bayeskme.data.reservoir import Reservoir
from bayeskme.data.sample import Sample
from bayeskme.data.tracers import refuse_traced
from bayeskme.errors import InputError
from bayeskme.gram.matrices import bind, same_kernel
from bayeskme.gram.nystrom import Nystrom, check_rank, rows_for
from bayeskme.kernels import fourier
from bayeskme.kernels.base import Kernel, check_kernel
from bayeskme.kernels.choice import pinned, read_for
from bayeskme.kernels.radial import Radial
from bayeskme.storage.archive import Result

_ROWS_PER_CHUNK = 8192  # whose Fourier features are held at once
_ROWS_PER_SUM = 2**18


@dataclass(frozen=True, eq=False, repr=False)
class Contents(Record):
    """A subsample of the rows, and each feature's weighted sum over all of them."""

    kept: Reservoir
    sums: np.ndarray
    waves: np.ndarray | None


@dataclass(frozen=True, eq=False, repr=False)
class Sketch(Result):
    """A fixed-size summary of a stream, for `bk.embed` and `bk.mmd`.

    It holds the exact means of `rank` features, and a random subsample of 4·`rank` rows, or 1,024
    if that is more. Rows that come often are kept beside those, and counted. `update(rows)` returns
    the new sketch, and `a + b` merges two that were made alike.

    Neither the order of the rows nor their chunks make a difference.

    Parameters
    ----------
    kernel : Kernel
        It needs its bandwidths; see `bk.kernels.choose`.
    rank : int
        The number of features.
    landmarks : array or data frame, optional
        Rows like the stream's. The features are the kernel at up to `rank` of them. Without
        them, they are random Fourier features, which are less accurate.
    missing : {"raise", "keep"}
        Whether a gap is an error, or a value of its own. A kernel that was chosen with "keep"
        keeps gaps anyway, and knows better where they stand.
    seed : int, NumPy generator or JAX key
        Sketches merge only if they share it.

    Examples
    --------
    >>> empty = bk.Sketch(bk.kernels.Gaussian(1.0), rank=16)
    >>> merged = empty.update([0.0, 1.0]) + empty.update([5.0])
    >>> round(bk.embed(merged, estimator="empirical").expect(), 6)
    2.0
    """

    kernel: Kernel
    rank: int = 512
    _: KW_ONLY
    landmarks: Any = None
    missing: Missing = "raise"
    seed: Seed = 0
    _contents: Contents | None = None

    def __post_init__(self) -> None:
        kernel, seed, landmarks = check_kernel(self.kernel), as_seed(self.seed), self.landmarks
        rank = check_count(self.rank, "rank")
        check_rank(rank)
        refuse_traced(kernel, "kernel")
        check_choice(self.missing, "missing", ("raise", "keep"))
        if any(isinstance(leaf, Radial) and leaf.bandwidth is None for leaf in kernel.leaves):
            raise InputError(
                "kernel has no bandwidth yet, and a sketch must fix it before the first row. Give "
                "it one, or use bk.kernels.choose(some_rows)."
            )
        if landmarks is None:
            fourier.check_stationary(kernel)
            kernel = kernel.keeping_gaps() if self.missing == "keep" else kernel
        else:
            landmarks = read_for(landmarks, "landmarks", kernel, missing=self.missing)
            kernel = pinned(kernel, landmarks)
            if len(landmarks) > rank:
                candidates = Reservoir.of(landmarks, np.ones(len(landmarks)), rows_for(rank), seed)
                landmarks = Nystrom.of(kernel, candidates.subsample.rows, rank, seed).landmarks
        # The class is frozen, so the checked values cannot be assigned one by one.
        vars(self).update(kernel=kernel, rank=rank, landmarks=landmarks, seed=seed)
        vars(self).update(missing=kernel.missing)

    @property
    def rows(self) -> int:
        """How many rows it has seen."""
        return 0 if self._contents is None else self._contents.kept.count

    def update(self, rows: Any) -> "Sketch":
        """A new sketch that has also seen these rows.

        Parameters
        ----------
        rows : array or data frame
            With the columns of the rows so far. An empty chunk changes nothing.

        Returns
        -------
        Sketch

        Examples
        --------
        >>> bk.Sketch(bk.kernels.Gaussian(1.0), rank=16).update([0.0, 1.0]).update([2.0]).rows
        3
        """
        if hasattr(rows, "__len__") and getattr(rows, "ndim", 1) != 0 and not len(rows):
            return self
        like = self.landmarks if self._contents is None else self._contents.kept.rows
        sample = read_for(rows, "rows", self.kernel, like=like)
        return self.with_rows(sample, np.ones(len(sample)))

    def __add__(self, other: "Sketch") -> "Sketch":
        if not isinstance(other, Sketch):
            return NotImplemented
        if fault := self._mismatch(other):
            raise InputError(
                f"other has {fault}, so the two sketches cannot merge. Start each from the same "
                "empty sketch."
            )
        mine, theirs = self._contents, other._contents
        if mine is None or theirs is None:
            return other if mine is None else self
        merged = Contents(mine.kept + theirs.kept, mine.sums + theirs.sums, mine.waves)
        return replace(self, _contents=merged)

    def __radd__(self, other: Any) -> "Sketch":
        # The built-in `sum` starts from zero.
        return self if isinstance(other, int) and other == 0 else NotImplemented

    def _lines(self) -> list[str]:
        features = f"{self.rank} random Fourier features"
        if self.landmarks is not None:
            features = f"{len(self.landmarks)} landmarks"
        return [f"Sketch of {self.rows:,} rows, on {features}", f"kernel: {self.kernel!r}"]

    # What follows serves the rest of the library, and is not public.

    def with_rows(self, sample: Sample, weights: np.ndarray) -> "Sketch":
        """`update`, for rows that are checked already and have weights."""
        before, seed = self._contents, as_seed(self.seed)
        kernel = pinned(self.kernel, sample)
        waves = None if before is None else before.waves
        if before is None and self.landmarks is None:
            waves = fourier.draw_waves(kernel, sample, self.rank, seed)
        kept, sums = (None, 0.0) if before is None else (before.kept, before.sums)
        for chunk in tiles.slices(len(sample), _ROWS_PER_SUM if waves is None else _ROWS_PER_CHUNK):
            sums = sums + self._feature_sums(sample.take(chunk), weights[chunk], waves)
        new = Reservoir.of(sample, weights, rows_for(self.rank), seed)
        contents = Contents(new if kept is None else kept + new, np.asarray(sums), waves)
        return replace(self, kernel=kernel, _contents=contents)

    def reservoir(self, argument: str) -> Reservoir:
        """The rows that were kept. `argument` names this sketch, in case it is empty."""
        return self._filled(argument).kept

    def centred_features(self, rows: Sample, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows' features, (m, r), and the stream's mean ones, both less the rows' mean."""
        contents = self._filled("sketch")
        raw = self._raw_features(rows, contents.waves)
        mean, stream_mean = weights @ raw, contents.sums / contents.kept.total
        return (raw - mean) @ self._whitening, (stream_mean - mean) @ self._whitening

    def _feature_sums(
        self, rows: Sample, weights: np.ndarray, waves: np.ndarray | None
    ) -> np.ndarray:
        """At landmarks these are a kernel sum, which is reduced where it is computed."""
        if waves is not None:
            return weights @ self._raw_features(rows, waves)
        gram = bind(self.kernel, self.landmarks.align(rows, "rows"))
        return gram.values(self.landmarks.values, weights[:, None])[:, 0]

    def _raw_features(self, rows: Sample, waves: np.ndarray | None) -> np.ndarray:
        if waves is not None:
            return tiles.finite(fourier.wave_features(waves, rows, self.kernel))
        return bind(self.kernel, self.landmarks).at(self.landmarks.align(rows, "rows"))

    def _filled(self, argument: str) -> Contents:
        if self._contents is None:
            raise InputError(
                f"{argument} is a sketch of no rows. update returns a new sketch, so keep that: "
                "sketch = sketch.update(rows)."
            )
        return self._contents

    @cached_property
    def _whitening(self) -> np.ndarray:
        """From raw features to ones whose products are about proportional to the kernel."""
        if self.landmarks is None:
            return np.eye(self.rank)
        values, vectors = positive_eigenpairs(self._raw_features(self.landmarks, None))
        return vectors / np.sqrt(values)

    def _mismatch(self, other: "Sketch") -> str | None:
        """What keeps the two from merging, in words, or `None`."""
        for name in ("rank", "missing", "seed"):
            if getattr(self, name) != getattr(other, name):
                return "another setting of missing" if name == "missing" else f"another {name}"
        if (self.landmarks is None) != (other.landmarks is None):
            return "other features"
        if self.landmarks is not None:
            theirs = self.landmarks.align(other.landmarks, "other")
            if not np.array_equal(self.landmarks.values, theirs.values, equal_nan=True):
                return "other landmarks"
        filled = [each._contents for each in (self, other) if each._contents is not None]
        if filled:
            shares_kernel = same_kernel(self.kernel, other.kernel, filled[0].kept.rows)
        else:
            shares_kernel = self.kernel == other.kernel
        if not shares_kernel:
            return "another kernel"
        if len(filled) == 2 and filled[0].waves is not None and filled[1].waves is not None:
            filled[0].kept.rows.positions_in(filled[1].kept.rows, "other")
            if not np.allclose(filled[0].waves, filled[1].waves, rtol=1e-9, atol=0):
                return "other random features"
        return None
