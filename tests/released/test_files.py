"""Saved data keeps opening: files that the release wrote, with every tag of format 1."""

import json
import zipfile

import pytest

import bayeskme as bk

from .answers import FOLDER, check
from .cases import AREAS

FORMAT_1_TAGS = """
    Embedding Posterior ProcessPosterior SketchedPosterior Sketch Witness GroupPosterior Groups
    Comparison RiskStudy MMDTest HSICTest MMDEffect HSICEffect Operator Covariance Conditional
    FittedBeliefPropagation FittedKernelFilter FittedKernelPOMDP FittedSpectralHMM
    Atoms CentredPairs Column Component Contents Reservoir EffectPosterior FitReport Sample Sensor
    Smoother Spread Tensor Features Link Tuning Basis Batch Coupling Hierarchy Noise Peers Separate
    SharedShape Bayes Empirical EmpiricalBayes GaussianProcess JamesStein RKME Spectral
    Constant Custom Delta Gaussian Laplace Linear Matern Polynomial Precomputed Product
    RationalQuadratic Sum
"""


@pytest.mark.parametrize(
    ("area", "name"),
    [
        pytest.param(area, name, id=f"area_{area}-{name}")
        for area, cases in AREAS.items()
        for name, case in cases.items()
    ],
)
def test_a_released_file_answers_as_it_did_and_again_after_saving(area, name, tmp_path):
    case, path = AREAS[area][name], FOLDER / f"{area}-{name}.bkme"
    result = bk.load(path, kernel=case.custom)
    check("file", area, name, case.ask(result), case.tolerance)

    result.save(tmp_path / "again.bkme")
    again = bk.load(tmp_path / "again.bkme", kernel=case.custom)
    check("file", area, name, case.ask(again), case.tolerance)


def test_the_files_hold_every_tag_of_format_1():
    found = set()

    def note_tag(node):
        if set(node) == {"type", "fields"}:
            found.add(node["type"])
        return node

    older = [*FOLDER.parent.glob("v1/*.bkme"), FOLDER.parent / "posterior-v1.bkme"]
    for path in [*FOLDER.glob("*.bkme"), *older]:
        with zipfile.ZipFile(path) as archive:
            document = json.loads(archive.read("result.json"), object_hook=note_tag)
        assert document["version"] == 1, path
    assert found == set(FORMAT_1_TAGS.split())
