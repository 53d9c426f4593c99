"""One cell's `Posterior`, which holds its own rows and nobody else's."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
import scipy.sparse

from bayeskme.data.options import Seed
from bayeskme.data.sample import Sample
from bayeskme.embedding.atoms import Atoms
from bayeskme.embedding.embedding import Embedding
from bayeskme.embedding.expectation import AtomMeans, Function
from bayeskme.embedding.fit_report import FitReport
from bayeskme.embedding.implied import Answers, Implied
from bayeskme.embedding.posterior import Posterior
from bayeskme.embedding.quantiles import weighted_quantiles
from bayeskme.embedding.spread import Spread
from bayeskme.embedding.uncertainty import Ends, Uncertainty
from bayeskme.errors import InputError
from bayeskme.evidence.design import members_of, ranks_within
from bayeskme.gram.matrices import bind
from bayeskme.mixed.frame import Frame
from bayeskme.mixed.means import Answerer, dof_of
from bayeskme.mixed.model import Cells, MixedModel
from bayeskme.mixed.stand_ins import withholding
from bayeskme.storage.files import PathLike

_PROBES = 64
_THRESHOLDS = 128
_ROWS_PROBED, _ROWS_AT_ONCE = 16, 256
_LOCAL = 0.7  # the share of an error that lies where the cell has its mass


class OwnRows(NamedTuple):
    """A cell's `rows`, their `shares` in its plain average, and the weights that its tail `kept`.

    `positions` are their numbers in the user's table, if those are known. `are_whole` is as in
    `Answerer`.
    """

    rows: Sample
    shares: np.ndarray
    kept: np.ndarray
    positions: np.ndarray | None
    are_whole: bool = True


@dataclass(frozen=True, eq=False, repr=False)
class CellPosterior(Posterior):
    """A posterior that borrows from other cells, and so needs no rows of its own.

    `answerer` gives its answers about values. If what it borrows is written on others' rows, it
    `holds_others`, and cannot leave the fit.
    """

    answerer: Answerer
    holds_others: bool

    least_spread: ClassVar[float] = 0.6

    def __post_init__(self) -> None:
        super().__post_init__()
        answerer = self.answerer
        object.__setattr__(
            self, "answers", Answers(lambda: (answerer.everything, answerer.weights()))
        )

    def save(self, path: PathLike) -> None:
        self._refuse_to_leave("saved")
        super().save(path)

    def __reduce__(self) -> tuple[Any, ...]:
        self._refuse_to_leave("pickled")
        rebuild, (kind, fields) = super().__reduce__()
        return rebuild, (kind, fields | {"answers": None})

    def to_points(
        self, size: int | None = None, *, seed: Seed = 0, exact: bool = False
    ) -> tuple[Any, np.ndarray]:
        self._refuse_to_leave("turned into points")
        return super().to_points(size, seed=seed, exact=exact)

    def sample(self, size: int, *, seed: Seed = 0) -> Any:
        self._refuse_to_leave("sampled")
        return super().sample(size, seed=seed)

    save.__doc__ = Posterior.save.__doc__
    to_points.__doc__, sample.__doc__ = Posterior.to_points.__doc__, Posterior.sample.__doc__

    def _refuse_to_leave(self, action: str) -> None:
        if self.holds_others:
            raise InputError(
                f"This posterior cannot be {action} alone, since what it borrows is written on "
                "other groups' rows: its kernel takes no points that were made up, or its fit was "
                "saved before version 0.3. Save the whole fit; or fit again, with a built-in "
                "kernel or with bk.embed on its own rows."
            )

    def row_weights(self) -> np.ndarray | None:
        return None

    def mass_before_shrinkage(self) -> float:
        return 1.0

    def implied(self) -> Implied:
        assert self.answers is not None
        rows, weights = self.answers.points
        return Implied(Atoms.of(rows), weights, True)

    def expectation(self, f: Function | None) -> tuple[np.ndarray, AtomMeans]:
        found = super().expectation(f)[1]
        return found.made_possible(self.answerer.means(found).mean[0]), found

    def mean_ends(
        self, f: Function | None, estimate: np.ndarray, means: AtomMeans, prob: float
    ) -> Ends:
        if not isinstance(f, Embedding):
            return self.uncertainty().of_means(means, prob)
        frame, weights = self.deviations(None, 0)
        errors = (frame.T @ means.values).T @ weights / self.nonzero_mass()
        lower, upper = estimate + np.quantile(errors, [(1 - prob) / 2, (1 + prob) / 2], axis=1)
        return lower, upper

    def uncertainty(self) -> Uncertainty:
        return _CellUncertainty(self.answerer)

    def drawn_embeddings(
        self, coefficients: np.ndarray, generator: np.random.Generator
    ) -> list[Embedding]:
        rows, weights = self.implied().points()
        drawn = weights + self.answerer.weight_noise(coefficients.shape[1], generator)
        return [
            replace(
                self.with_coefficients(own), answers=Answers.of(rows, shares), unshrunk_mass=1.0
            )
            for own, shares in zip(coefficients.T, drawn, strict=True)
        ]

    @property
    def tail_dof(self) -> float:
        gain = self.report.gain
        return float(dof_of(self.report.effective_rows, 1.0 if gain is None else gain))

    def _profile(self, column: Any) -> Any:
        if self.atoms.observed.any():
            return super()._profile(column)
        rows = Implied(*self.implied()[:3]).sample(self.kernel, 256, 0)
        along = replace(self, atoms=Atoms.of(rows), coefficients=np.ones(len(rows)))._profile(
            column
        )
        return along if along.data is None else along._replace(data=[])


class _CellUncertainty(NamedTuple):
    answerer: Answerer

    def of_means(self, means: AtomMeans, prob: float) -> Ends:
        lower, upper = self.answerer.means(means).interval(prob)
        return lower[0], upper[0]

    def of_quantiles(self, values: np.ndarray, levels: np.ndarray, prob: float) -> Ends:
        """The values below which the share of the rows could be that level."""
        is_own = np.arange(len(values)) < len(self.answerer.rows)
        shares = np.where(is_own, 1 / max(is_own.sum(), 1), 1 / np.sum(~is_own))
        thresholds = np.unique(weighted_quantiles(values, shares, np.linspace(0, 1, _THRESHOLDS)))
        is_below = AtomMeans.of_being_below(values, np.nextafter(thresholds, np.inf))
        lower, upper = (np.sort(each)[:-1] for each in self.of_means(is_below, prob))
        return thresholds[np.searchsorted(upper, levels)], thresholds[
            np.searchsorted(lower, levels)
        ]


def tails_shown(frame: Frame, rows: Sample, cell: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The share of each cell's plain tail that its own rows show to be real.

    The model cannot know of a cell that lies where there are no anchors. Its rows then agree in
    what the anchors leave of them, which is judged from the first few as James and Stein would.
    """
    picked = np.flatnonzero(ranks_within(cell) < _ROWS_PROBED)
    picked = picked[np.argsort(cell[picked], kind="stable")]
    rows, cell = rows.take(picked), cell[picked]
    counts, gram = np.bincount(cell, minlength=len(sizes)), bind(frame.kernel, rows)
    whole, own = np.zeros((2, len(sizes)))
    # Small cells share one Gram matrix, since each matrix has a fixed cost.
    for run in members_of((np.cumsum(counts) // _ROWS_AT_ONCE)[cell]) if len(cell) else ():
        if len(run):
            coordinates = frame.coordinates(rows.take(run))
            matrix = gram.take(run).matrix()
            tails = (matrix - coordinates @ coordinates.T) * (cell[run, None] == cell[run])
            np.add.at(whole, cell[run], tails.sum(axis=1))
            np.add.at(own, cell[run], tails.diagonal() + 1e-6 * np.abs(matrix.diagonal()))
    shared = (whole - own) / np.maximum(counts * (counts - 1), 1)
    variance = np.maximum(own / np.maximum(counts, 1) - shared, 1e-300)
    beyond = np.maximum(shared - variance / np.maximum(counts, 1), 0)
    return beyond / (beyond + variance / np.maximum(sizes, 1))


def estimate_of(model: MixedModel, cells: Cells, at_anchors: np.ndarray) -> np.ndarray:
    """The cells' weights on the anchors, (C, anchors), beside those that their own rows keep.

    Those rows have the values `at_anchors`. Within the anchors' span they are taken out again, so
    that only their tail remains.
    """
    frame = model.turned
    return frame.centre + cells.means @ frame.functions.T - frame.projected(at_anchors)


def posterior_of(
    model: MixedModel,
    cell: Cells,
    own: OwnRows,
    hidden: dict[int, np.ndarray],
    stream: int,
    estimate: tuple[Sample, np.ndarray] | None = None,
) -> CellPosterior:
    """Of one `cell`, without those `hidden` labels that its own rows lack.

    Its draws differ with the `stream`. `estimate` has points and their weights, if it is known.
    """
    frame, count, kernel = model.turned, len(own.rows), model.frame.kernel
    seed = int(np.random.default_rng([model.seed, stream]).integers(2**63))
    hidden = {j: np.setdiff1d(codes, own.rows.values[:, j]) for j, codes in hidden.items()}
    everything = own.rows.followed_by(frame.points, "points")
    shown = everything if frame.are_rows else withholding(everything, hidden)
    rows, points = shown.take(slice(count)), shown.take(slice(count, None))
    shares, kept = (scipy.sparse.csr_array(each[None]) for each in (own.shares, own.kept))
    answerer = Answerer(
        model.frame.with_points(points),
        model.turn,
        model.noise,
        cell,
        rows,
        shares,
        kept,
        model.rows,
        own.are_whole,
    )

    chances = np.maximum(answerer.weights(), 0)
    marks = (np.arange(_PROBES) + 0.5) / _PROBES * chances.sum()
    probes = np.searchsorted(np.cumsum(chances)[:-1], marks)
    atoms = shown.with_values(
        np.vstack([rows.values, points.values[: len(frame.centre)], shown.values[probes]])
    )
    if estimate is None:
        at_anchors = (
            bind(kernel, frame.anchors).at(own.rows).T @ own.kept if count else 0 * frame.centre
        )
        estimate = frame.anchors, estimate_of(model, cell, at_anchors[None])[0]
    is_on_anchors = np.array_equal(estimate[0].values, frame.anchors.values, equal_nan=True)
    if not is_on_anchors:
        atoms = atoms.followed_by(estimate[0], "points")
    coefficients = np.pad(own.kept, (0, len(atoms) - count))
    start = count if is_on_anchors else len(atoms) - len(estimate[1])
    coefficients[start : start + len(estimate[1])] = estimate[1]

    risk, variance = float(model.risk(cell)[0]), float(model.row_variance(cell)[0])
    report = _report(model, cell, own, risk)
    directions = _deviations(model, cell, everything.take(probes), risk)
    place = np.arange(len(atoms)) - count
    is_used = (place >= 0) & (place < len(directions))
    centre = frame.centre + frame.functions @ model.effects[model.layout.intercept]
    spread = Spread.gaussian(directions, int(np.prod(report.draws["factor"].shape[:2])))
    return CellPosterior(
        kernel=kernel,
        atoms=Atoms(atoms, place < 0, positions=own.positions),
        coefficients=coefficients,
        spread=replace(spread, group=np.where(is_used, place, 0), loading=1.0 * is_used),
        report=report,
        plain_coefficients=np.pad(own.shares, (0, len(atoms) - count)) if count else coefficients,
        centre_coefficients=np.pad(centre, (count, len(atoms) - count - len(centre))),
        risk=risk,
        # The draws show the shortfall at new rows themselves, as far as the kernel is wide.
        shortfall=risk * variance / (variance + frame.squared_norm + 1e-300),
        seed=seed,
        unshrunk_mass=1.0,
        answerer=answerer,
        holds_others=frame.are_rows or not is_on_anchors,
    )


def _deviations(model: MixedModel, cell: Cells, probes: Sample, risk: float) -> np.ndarray:
    """Functions on the anchors and the probes whose normal multiples make a draw's deviation.

    An error lies where the cell has its mass, so most of it has the shape of the probes, which are
    drawn from the cell. The rest has the model's own covariance, and can lie anywhere.
    """
    frame = model.turned
    features, tails = frame.features_and_tails(probes)
    scaled = (features - features.mean(axis=0)) * np.sqrt(cell.variances / cell.noise)
    on_anchors, size = frame.functions @ scaled.T, np.sum(scaled @ frame.metric * scaled)
    # The probes lie nearer to the anchors' span than rows do, so their tails are scaled up.
    is_seen = tails.sum() > 1e-6 * model.tail * len(tails) > 0
    of_tail = np.sqrt(model.tail * cell.tail[0] / tails.sum()) if is_seen else 0.0
    in_span = risk - is_seen * model.tail * cell.tail[0]
    on_anchors *= np.sqrt(_LOCAL * in_span / size) if size > 1e-6 * in_span > 0 else 0.0
    projected = frame.projected(bind(frame.kernel, frame.anchors).at(probes)).T
    anywhere = frame.functions * np.sqrt((1 - _LOCAL * on_anchors.any()) * cell.variances)
    return np.block(
        [
            [on_anchors - of_tail * projected, anywhere],
            [of_tail * np.eye(len(probes)), np.zeros((len(probes), len(frame)))],
        ]
    )


def _report(model: MixedModel, cell: Cells, own: OwnRows, risk: float) -> FitReport:
    pooled, frame, count = model.report, model.frame, len(own.rows)
    size = 1 / (own.shares @ own.shares) if count else 0.0
    signal = size * np.exp(np.minimum(model.log_ratio_draws, 100)).sum(axis=-1)
    factor = cell.unlike[0] + (1 - cell.unlike[0]) * signal / (1 + signal)
    lengths = frame.metric.diagonal()
    centre = np.linalg.solve(model.turn.T, model.effects[model.layout.intercept])
    bands = {}
    if count and len(frame):
        offset = own.shares @ frame.features(own.rows) - centre
        noise = (
            pooled.bands["noise"] / pooled.bands["noise"].sum() * model.row_variance(cell) / size
        )
        energy = (offset**2 * lengths) @ frame.of_bands + 1e-300
        bands = pooled.bands | {
            "energy": energy,
            "noise": noise,
            "factor": factor.mean(axis=(0, 1)),
        }
    plain_risk = model.row_variance(cell)[0] / size if count else 0.0
    return replace(
        pooled,
        method=f"a mixed model, with {pooled.method}",
        rows=count,
        effective_rows=float(size),
        gain=float(np.clip(1 - risk / plain_risk, 0, 0.99)) if plain_risk else None,
        bands=bands,
        draws=pooled.draws | {"factor": factor},
    )
