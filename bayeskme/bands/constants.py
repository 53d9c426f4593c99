"""The model's statistical constants. docs/method.md gives the evidence for each part."""

# The prior.

LEVEL_SCALE = 2.5
"""The prior deviation of a log signal-to-noise ratio, around a centre that may well be right."""

LEVEL_SCALE_AROUND_ZERO = 4.0
"""The same around the zero function, which can be very many noise deviations from the truth."""

STEEPEST_SLOPE = 2.0
"""The most that a log ratio may rise with the log eigenvalue. One is RKME's filter."""

# The bands.

BAND_RATIO = 4.0
"""Eigenvalues within this factor share a band: one direction alone cannot show its variance."""

SMALLEST_EIGENVALUE = 1e-4
"""Directions below this share of the largest eigenvalue form the last band, the tail."""

MOST_DIRECTIONS = 64
"""More directions than this cannot be estimated well from the anchors, and join the tail."""

MOST_DOF = 500.0
"""A cap on a band's degrees of freedom, whose estimate is unbounded when the noise is white."""

ANCHORS = 256
"""How many points of a reference give its eigenbasis."""

# The noise.

JACKKNIFE_FOLDS = 20
"""The centre is refitted without each fold, to see how much of the noise it follows."""

ROWS_PROBED = 256
"""How many rows measure the degrees of freedom."""

LEAST_NOISE_SHARE = 0.02
"""A fitted centre may seem to follow all of a band's noise. This share is always left over."""

NEGLIGIBLE_SHARE = 1e-9
"""A band's energy and noise are at least this share of the total noise, so that logs exist."""

MOST_NOISE_DIRECTIONS = 256
"""In the sample's own basis, a draw's noise is a random sum over at most this many folds."""

# The spread.

WIDENING = 4.0
"""The error in the embedding's height has the shape of the fitted Gaussian, this much wider.

It multiplies the variances. A broader shape covers more outlying rows, and makes the ball larger.
"""

UNSEEN_ROWS = 2.0
"""If all n rows agree, the draws vary by this over n + 1, times the length of their feature.

The 90% ball then allows for a share 2.3/(n + 1) of rows that are at right angles to those seen.
"""

GRID_DRAWS = (4, 500)
"""Chains and draws from a grid. They are independent, and shaped like NUTS's for ArviZ."""

PRIOR_DRAWS = 2000
"""How many draws from the prior are made for ArviZ."""

# The fitted reference.

PSEUDO_COUNT = 1.5
"""Added to each seen category's count. From ten rows of real tables, 1 to 2 has the least risk."""

EFFECT_RIDGE_ROWS = 1.0
"""A category's effect on the numeric columns is shrunk as if by this many rows without one."""

MOST_CELLS = 64
"""Category columns are modelled jointly while their combinations number at most this."""

MOST_COLUMNS_CROSSED = 16
"""The same for columns of one level, which add no combinations."""

DRAWN_ROWS_PER_ROW = 16
"""A centre with no closed form is this many drawn rows for each real one: little added noise."""

DRAWN_ROWS = (1024, 4096)
"""The fewest and the most such rows."""

DRAWN_ROWS_IN_REFITS = 128
"""A refit has only to show how the centre moves, and its rows come from the same fixed points."""

COPULA_SHRINKAGE = 0.4
"""A copula's correlations are shrunk by this share of the usual rule's, which measured best."""

COPULA_LEAST_MISFIT = 0.055
"""The copula wins once the columns' normal quantile plots lack this much r², beyond chance."""

COPULA_EVIDENCE = 1.0
"""They must lack this many times chance's typical misfit more, over the root of their number."""

MOST_ROWS_FOR_COPULA = 500
"""Beyond this, the drawn rows' own noise undoes the copula's gain, and "auto" is the Gaussian."""

MOST_ROWS_FOR_OPTIMISM = 200
"""Beyond this, choosing the kernel from the sample overstates the embedding by under 0.3%."""
