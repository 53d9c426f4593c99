"""The difference between two sketches, with their approximation counted as noise."""

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag

from bayeskme.data.reading import Missing
from bayeskme.effects.estimating import point_fields, posterior_fields
from bayeskme.effects.noise import NoisyDifference
from bayeskme.effects.result import MMDEffect
from bayeskme.effects.summaries import Evidence, of_directions
from bayeskme.embedding.atoms import Atoms
from bayeskme.embedding.sketch import Sketch
from bayeskme.embedding.sketch_average import SketchAverage, sketch_average
from bayeskme.errors import InputError
from bayeskme.estimators.base import EstimatorBase
from bayeskme.estimators.sketched import check_sketch, from_sketch
from bayeskme.estimators.sketching import sketches_of, survey_for
from bayeskme.gram.matrices import bind
from bayeskme.hypothesis.reading import require_rows
from bayeskme.kernels.base import Kernel
from bayeskme.kernels.variable import Variable


def sketch_samples(
    samples: dict[str, Any], kernel: Kernel | None, rank: int | None, seed: int, missing: Missing
) -> list[Sketch]:
    """A sketch of each sample under one kernel. `samples` holds each under its argument's name."""
    is_sketch = [isinstance(sample, Sketch) for sample in samples.values()]
    if all(is_sketch):
        for argument, sketch in samples.items():
            check_sketch(sketch, argument, kernel, rank=rank)
            kernel = sketch.kernel
        return list(samples.values())
    if any(is_sketch) or rank is None:
        raise InputError(
            f"{' and '.join(samples)} must both be sketches, or neither. Sketch the rest too, "
            "with bk.Sketch(sketch.kernel).update(rows)."
        )
    survey = survey_for(samples, kernel, rank, seed, missing=missing)
    kernel = Variable(None, kernel, next(iter(samples)), "kernel").choose_kernel(survey.pilot)
    return sketches_of(survey, kernel, rank, seed)


def sketched_mmd(first: Sketch, second: Sketch, estimator: EstimatorBase, seed: int) -> MMDEffect:
    sizes = first.rows, second.rows
    require_rows(sizes, 2, "a sketch's noise")
    averages = sketch_average(first, "X"), sketch_average(second, "Y")
    atoms, evidence, difference, error = compare_averages(first.kernel, *averages, sizes)
    if estimator.band_model is not None:
        fields = posterior_fields(estimator.band_model, evidence, difference, seed)
    else:
        witness = from_sketch(first, estimator, seed) - from_sketch(second, estimator, seed, "Y")
        atoms = witness.atoms
        fields = point_fields(estimator, evidence, witness.norm() ** 2, witness.coefficients)
    x, y = first.reservoir("X").stand_in(), second.reservoir("Y").stand_in()
    return MMDEffect(
        **fields,
        atoms=atoms,
        x=x,
        y=x.align(y, "Y"),
        kernel=first.kernel,
        sizes=sizes,
        approximation_error=error,
    )


class SketchedDifference(NamedTuple):
    """`error` is the root of the approximation's expected squared error."""

    atoms: Atoms
    evidence: Evidence
    difference: NoisyDifference
    error: float


def compare_averages(
    kernel: Kernel, x: SketchAverage, y: SketchAverage, sizes: tuple[int, int]
) -> SketchedDifference:
    """`sizes` are the numbers of rows in the two streams."""
    atoms = Atoms.of(x.rows.followed_by(y.rows, "Y"))
    plain = np.append(x.coefficients, -y.coefficients)
    directions = np.column_stack([plain, block_diag(x.directions, y.directions)])
    products = bind(kernel, atoms.rows).centred().inner(directions)
    evidence = of_directions(products, 2 * (x.variance + y.variance), min(sizes))
    each_atom = np.arange(len(atoms)), np.ones(len(atoms))
    difference = NoisyDifference(*each_atom, directions, sum(sizes), min(sizes))
    return SketchedDifference(atoms, evidence, difference, float(np.sqrt(x.error + y.error)))
