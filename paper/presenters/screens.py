"""What screens find, and how often they err."""

import summaries

COMMANDS = ["screen.py power", "screen.py nulls"]
QUICK = []


def present(read, page):
    table = read("screen_power")
    page.table("screen", summaries.screens(read).rename(columns={"found": "ours"}))
    page.fact("screen-repeats", table["repeats"].iloc[0], "d")
    page.fact("screen-found", table["found"].mean())
    page.fact("screen-loop", table[["MMD loop", "energy loop"]].mean().max())
    page.fact("screen-false", table["false share"].max())
    nulls = read("screen_nulls").set_index("against")
    page.fact("screen-any", nulls.loc["a control", "screens that flag any"], ".0%")
    page.fact("screen-nulls", nulls.loc["a control", "screens"], "d")
