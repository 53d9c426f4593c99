"""The mixed model, shift and the test of fit, each beside its best peer."""

import summaries

COMMANDS = [f"regress.py {part}" for part in ("risk", "coverage", "level", "power")]
COMMANDS += [f"shift.py {part}" for part in ("errors", "shares", "effects")]
COMMANDS += [f"fit.py {part}" for part in ("power", "level", "dependent", "samplers")]
QUICK = []


def present(read, page):
    present_mixed_model(read, page)
    present_shift(read, page)
    present_fit(read, page)


def span(values, form=".2f"):
    return f"{values.min(axis=None):{form}} to {values.max(axis=None):{form}}"


def present_mixed_model(read, page):
    page.table("mixed-risk", summaries.mixed_risks(read))
    page.fact("mixed-tables", read("regress_risk")["table"].nunique(), "d")
    page.fact("mixed-covers", span(read("regress_coverage").drop(columns=["table", "repeats"])))
    levels = read("regress_level")["rejected"]
    page.fact("mixed-levels", span(levels, ".3f"))
    page.table("mixed-power", summaries.mixed_powers(read))


def present_shift(read, page):
    page.table("shift-errors", summaries.shifted_errors(read), ".3f")
    page.table("shift-shares", summaries.shares(read), ".3f")
    errors, effects = read("shift_errors"), read("shift_effects")
    page.fact("shift-tables", len(errors), "d")
    page.fact("shift-covers", span(errors["covers"]))
    page.fact("shift-covers-outside", errors["covers, a fifth outside"].min())
    page.fact("effect-over-peer", span(effects["contrast"] / effects["DoubleML"]))
    page.fact("effect-covers", span(effects["means covered"]))


def present_fit(read, page):
    powers = read("fit_power").set_index("problem")[["fit_test", "Stein test", "KSDAgg"]]
    page.table("fit", powers.rename(columns={"fit_test": "Bayes factor"}).reset_index())
    for test, power in powers.mean().items():
        page.fact(f"fit-{test}", power)
    page.fact("fit-with-samples", read("fit_power")["fit_test with samples"].mean())
    leads = powers.max(axis=1) - powers["fit_test"]
    page.fact("fit-behind", (leads > 0).sum(), "d")
    page.fact("fit-shortfall", leads.max())
    page.fact("fit-level", read("fit_level")["log density"].mean(), ".3f")
    page.fact("fit-dependent", span(read("fit_dependent")["level"], ".3f"))
    for verdict, own in read("fit_samplers").groupby("sampler is"):
        page.fact(f"fit-{verdict}-samplers", span(own["rejected"]))
