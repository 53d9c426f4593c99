"""From a decomposition and its inferred factors to a `Posterior`."""

from bayeskme.bands.decomposition import Decomposition
from bayeskme.bands.posterior import Inference
from bayeskme.embedding.posterior import Posterior
from bayeskme.embedding.problem import Problem

_LARGEST_GAIN = 0.99  # The printed gain never claims that no error is left.


def posterior_from(
    problem: Problem, split: Decomposition, found: Inference, scale: float
) -> Posterior:
    """The posterior mean is m = μ₀ + Σ f_b P_b(μ̂ − μ₀), with each f_b at its own posterior mean.

    The sample shows μ divided by `scale`, which is one unless it also chose the kernel.
    """
    coefficients = split.plain - split.parts @ (1 - found.factor)
    risk_removed = (1 - found.factor) @ split.bands.noise
    gain = min(_LARGEST_GAIN, risk_removed / split.total_noise) if split.total_noise else 0.0
    report = found.report(
        split.bands,
        centre=split.description,
        rows=len(problem.sample),
        effective_rows=problem.size,
        gain=float(gain),
        scale=scale,
        centre_kind=split.centre_kind,
    )
    return Posterior(
        kernel=problem.kernel,
        atoms=split.atoms,
        coefficients=scale * coefficients,
        spread=split.spread(found.draws["factor"].reshape(-1, len(found.factor))),
        report=report,
        plain_coefficients=split.plain,
        centre_coefficients=scale * split.centre,
        seed=problem.seed,
        risk=float((1 - gain) * split.total_noise),
        shortfall=float((1 - found.factor) @ split.held_out),
        height_shape=split.height_shape,
    )
