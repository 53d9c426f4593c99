import numpy as np
import pandas as pd
import pytest

import bayeskme as bk
from bayeskme.regression.formula import Formula

COLUMNS = ["y", "z", "a", "b", "c", "g", "h", "odd name (mg/l)", "x`y", 0]


@pytest.mark.parametrize(
    ("right", "names"),
    [
        ("a * b", ["a", "b", "a:b"]),
        ("a:b + b:a + a", ["a", "a:b"]),
        ("(a + b + c)**2 - a:c", ["a", "b", "c", "a:b", "b:c"]),
        ("a / b", ["a", "a:b"]),
        ("(1 | g/h) + a", ["a", "1 | g", "1 | g:h"]),
        ("1 + (a | g) + (1 | h)", ["1 | g", "a | g", "1 | h"]),
        ("(0 + a | g)", ["a | g"]),
        ("(a - 1 || g)", ["a | g"]),
        ("bs(a, df=4):C(b) + log(c)", ["log(c)", "bs(a):C(b)"]),
        ("`odd name (mg/l)` + 'x`y' + `0`", ["odd name (mg/l)", "x`y", "0"]),
    ],
)
def test_terms_expand_as_in_lme4(right, names):
    assert [term.name for term in Formula.read(f"y ~ {right}", COLUMNS).terms] == names


def test_the_left_side_names_the_outcomes():
    columns = ["y", "a", "z", "g"]
    for left in ("y + z", "cbind(y, z)", "."):
        assert Formula.read(f"{left} ~ a + (1 | g)", columns).outcomes == ["y", "z"]


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("y ~ dose", "'dose' in a term"),
        ("y ~ bs(dose)", "'dose' in the term bs"),
        ("y a", "no ~"),
        ("y ~ a b", "operator is missing"),
        ("y ~ `a", "not closed"),
        ("y ~ 1", "0 terms"),
        ("y ~ 0 + a", "intercept"),
        ("y ~ a + y", "both sides"),
        ("log(y) ~ a", "only names"),
        ("y ~ a * (1 | g)", "random term"),
        ("y ~ bs(a, knots=3)", "option"),
        ("y ~ a > b", "no meaning"),
    ],
)
def test_a_bad_formula_is_refused(formula, words):
    with pytest.raises(bk.InputError, match=words):
        Formula.read(formula, COLUMNS)


def test_no_code_is_run_from_a_formula_or_a_name(tmp_path):
    code = f"open({str(tmp_path / 'ran')!r}, 'w')"
    table = pd.DataFrame({"y": np.cos(range(12)), code: list("abc") * 4})
    for formula in (f"y ~ {code}", f"y ~ I({code})", f"y ~ {{{code}}}"):
        with pytest.raises(bk.InputError):
            bk.regress(formula, table)
    bk.regress(f"y ~ `{code}`", table, permutations=9).save(tmp_path / "fit.bkme")
    assert bk.load(tmp_path / "fit.bkme").table.index.tolist() == [code]
    assert not (tmp_path / "ran").exists()
