#import "../style.typ": *

== Tests

@fig-power has #fact("power-problems") two-sample problems, half of them on real tables. We fixed them
after the test's last change, though its prior weights were tuned on problems of the same kinds. All
tests see the same samples. MMD-FUSE and MMDAgg are our own implementations, with their default kernels.
Our mean power is
#fact("power-default"), and the best rival's is #fact("power-best-rival") (@tab-power). Some rival is
ahead of us on #fact("power-behind") problems, at most by #fact("power-shortfall").

The table also takes kinds of kernel away. With the kernels on all columns alone, the Bayes factor has
#fact("power-joint"). So the smaller part of the gain is the statistic's, and the larger part comes from the many
kernels that it lets us average. The kernels on single columns add little to the mean, since the residuals see
the same changes; they are what names the columns. Over #fact("level-repeats") null data sets of each of four kinds, the tests reject
#fact("level-least") to #fact("level-most") at the level 0.05.

On three problems of @biggs2023, with 500 rows a side, our powers are #fact("published-default"). Those
reported there are #fact("published-MMD-FUSE") for MMD-FUSE, and #fact("published-MMDAgg") for MMDAgg.
So on fine detail in one or two dimensions we are about level with them, and no better. For independence, on
ten problems, the mean power is #fact("independence-default"), against #fact("independence-hyppo's Dcorr") and
#fact("independence-hyppo's Hsic") for hyppo's distance correlation and HSIC.

Over #fact("designs-cells") combinations of a test and a design, nearly all on real tables, the level is
#fact("designs-least") to #fact("designs-most"). Blocks far shorter than a series' memory are not among
them, and reject #fact("designs-short").

#plot("power")[
  Power at the level 0.05, over #fact("power-repeats") samples, so each point is good to about ±0.06.
  Each test has its own line within a problem's band.
]

#results("power")[Mean power over the problems of @fig-power.]

== Screens

Each screen in @tab-screen has 200 groups of 15 rows, of which 60 are changed, and 600 control rows.
The rivals test each group by MMD or by the energy distance, with 1,000 permutations, and apply the
same Benjamini–Hochberg rule. We find #fact("screen-found") of the changed groups, and the better loop
#fact("screen-loop"). The gain is largest when changes share directions. Where they are
unrelated or too faint to learn from, we are a little behind. The share of false flags is at most #fact("screen-false").
With no changed group, #fact("screen-any") of #fact("screen-nulls") screens flag any.

#results("screen")[
  The share of the changed groups that is found at a false discovery rate of 0.1, and the share of our
  flags that is false, over #fact("screen-repeats") screens.
]
