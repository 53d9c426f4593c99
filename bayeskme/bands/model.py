"""The whole fit, in order: a reference, its bands, their posterior, and the estimate."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bayeskme.bands.constants import BAND_RATIO
from bayeskme.bands.decomposition import Decomposition
from bayeskme.bands.estimate import posterior_from
from bayeskme.bands.grid import GridInference
from bayeskme.bands.likelihood import Bands
from bayeskme.bands.nuts import Nuts
from bayeskme.bands.optimism import similarity_out_of_sample
from bayeskme.bands.posterior import Inference
from bayeskme.bands.references.external import ExternalDecomposition
from bayeskme.bands.references.fitted import ReferenceFitter
from bayeskme.bands.references.frame import Frame, Reference
from bayeskme.bands.references.given import given_reference
from bayeskme.bands.references.noiseless import NoiselessDecomposition
from bayeskme.bands.references.own_sample import SampleDecomposition
from bayeskme.compute.limits import check_pairs
from bayeskme.compute.linalg import NEGLIGIBLE
from bayeskme.embedding.posterior import Posterior
from bayeskme.embedding.problem import Problem
from bayeskme.errors import InputError


@dataclass(frozen=True)
class BandModel:
    """One way to compute the posterior, and the options that `bk.EmpiricalBayes` describes."""

    inference: GridInference | Nuts = GridInference()
    reference: Any = field(default="auto", hash=False)
    band_ratio: float = BAND_RATIO
    noise: str = "held_out"

    @property
    def method(self) -> str:
        """The inference, in words."""
        return self.inference.method

    @property
    def sampler(self) -> Nuts | None:
        return self.inference if isinstance(self.inference, Nuts) else None

    @property
    def reference_name(self) -> str | None:
        """`None` if the reference is the user's own rows or embedding."""
        return self.reference if isinstance(self.reference, str) else None

    def fit(self, problem: Problem) -> Posterior:
        """The posterior of one sample's embedding."""
        split = self.decompose(problem)
        found = self.infer(split.bands, problem.seed)
        scale = similarity_out_of_sample(problem) if split.centre_kind == "fitted" else 1.0
        posterior = posterior_from(problem, split, found, scale)
        self.warn_of_poor_mixing(posterior.report.diagnostics)
        return posterior

    def decompose(self, problem: Problem) -> Decomposition:
        """Split the plain average's offset from the reference's centre into bands."""
        check_pairs(len(problem.sample), len(problem.sample))
        problem.gram.announce()
        reference = self.reference_for(problem)
        is_held_out = self.noise == "held_out"
        if reference is None:
            gram = problem.gram_matrix()
            squared_norm = max(0.0, problem.weights @ gram @ problem.weights)
            if noise := _noise_beyond_rounding(problem, squared_norm):
                return SampleDecomposition(problem, gram, noise, self.band_ratio, is_held_out)
        else:
            reference = reference if is_held_out else reference._replace(refit=None)
            frame = Frame(problem, reference)
            squared_norm = frame.plain_squared_norm
            if noise := _noise_beyond_rounding(problem, squared_norm):
                return ExternalDecomposition(problem, reference, frame, noise, self.band_ratio)
        return NoiselessDecomposition(problem, squared_norm)

    def infer(self, bands: Bands, seed: int) -> Inference:
        """The factors, under the line prior or the user's own."""
        if bands.noise.any():
            return self.inference.infer(bands, seed)
        # Without noise the data are the truth, under any prior. Any bands serve to name its sites.
        ones = np.ones(len(bands.noise))
        found = self.inference.infer(bands._replace(energy=ones, noise=ones), seed)
        draws = found.draws | {"factor": np.ones_like(found.draws["factor"])}
        return found._replace(factor=ones, draws=draws)

    def warn_of_poor_mixing(self, *diagnostics: dict[str, float]) -> None:
        """One warning for the worst of these runs of NUTS, if any."""
        if self.sampler is not None:
            self.sampler.warn_of_poor_mixing(*diagnostics)

    def refuse_options(self, options: Iterable[str], user: str, remedy: str = "") -> None:
        """Raise if one of these options is set, since `user`, a model in words, would ignore it."""
        for option in options:
            if getattr(self, option) != getattr(BandModel, option):
                raise InputError(
                    f"estimator sets {option}, which {user} does not have. Leave it out{remedy}."
                )

    def reference_for(self, problem: Problem) -> Reference | None:
        """`None` stands for the centre zero, with the sample's own eigenbasis."""
        if self.reference_name is None:
            return given_reference(problem, self.reference)
        if self.reference_name == "sample":
            return None
        fitter = ReferenceFitter(problem, self.reference_name)
        if self.reference_name == "auto" and not fitter.is_promising:
            return None
        return fitter.reference()


def _noise_beyond_rounding(problem: Problem, squared_norm: float) -> float:
    """The plain average's estimated risk, or zero if the kernel cannot tell the rows apart."""
    noise = problem.plain_noise(squared_norm)
    row_variance = noise * (problem.size - 1)
    return noise if row_variance > 10 * NEGLIGIBLE * squared_norm else 0.0
