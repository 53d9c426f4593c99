"""The mixed model of embeddings, under `embed_groups` and `regress`.

A row's feature is φ(y) = μ + Σₜ zₜᵀuₜ + noise. Each term's effects uₜ have a Gaussian-measure
prior, whose covariance in a band of the kernel's eigenbasis is a ratio times that of the noise.

- `stand_ins`: points that are nobody's row. `frame`: the features that they span.
- `equations`: the rows' sums, and Henderson's equations for the effects at given ratios.
- `components`: the ratios, by empirical Bayes or NUTS.
- `levels`: what one normal prior misses of the finest term's levels.
- `model`: the whole fit, and what it predicts for any cell.
- `cells`: one cell's `Posterior`. `means`: many cells' means of a function.
"""
