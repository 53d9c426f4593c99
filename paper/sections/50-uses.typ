#import "../style.typ": *

= Further uses

== Many small groups

@tab-groups compares the one-term model with similarity-test averaging @marienwald2021, whose two settings we tuned
on the truth in each cell. Ours, with one setting for all cells, has less risk in
#fact("groups-ahead") of #fact("groups-cells") cells, and its ratio is never more than
#fact("groups-behind") above. Its 90% balls cover #fact("groups-ball") on average, and
#fact("groups-least-ball") in the worst cell.

#results("groups")[
  Risk ratios at ten rows a group. The schools are from the High School and Beyond survey, and the
  digits from scikit-learn. The rest are Gaussians in five dimensions.
]

== The size of a difference

The distance between two posteriors is a poor posterior for MMD, since the noise of both adds to it.
We infer the squared effect $theta$ itself. The plug-in value is modelled as
$(sqrt(theta) + sqrt(lambda) z)^2 + R$, where $z$ is standard normal, $lambda$ is the noise's variance
along the effect, and $R$ is a Gamma variable for the noise across it. The prior on $sqrt(theta)$ is
flat, with an atom at zero. The same serves HSIC. Over #fact("effects-cells") cells, the 90% interval covers
#fact("effects-least-coverage") to #fact("effects-most-coverage"), and most for small effects.

The prior gives no better point estimate. Ours is the unbiased statistic, cut off at zero. Its squared
error is #fact("effects-over-unbiased") times the unbiased one's, and #fact("effects-over-plugin")
times the plug-in value's.

== The rules of probability, with uncertainty

A conditional embedding, the sum rule and Bayes' rule each give a weighted sum of the training outputs'
features. A draw of its error adds three parts: the rows' leave-one-out residuals with normal
multipliers; normal multiples of two estimates of the ridge's bias; and the prior's own draws, carried
through the rule to first order. This is an error model, and no exact posterior. @tab-rules checks it
against quadrature. Masses and quantiles come from the training rows with the most similar predictions,
moved by the difference in their means, since the signed weights would blur them. The library's graphical models are built on these rules, and report no
uncertainty. Its spectral hidden Markov model is adapted from that of Song and colleagues (2010), and is
not their algorithm step for step.

#results("rules")[
  Coverage of the rules' 90% intervals for values of the embedding, for the mean and for probabilities,
  and of their ball. Each is averaged over 100 and 400 training rows, and over exact and estimated priors,
  with #fact("rules-repeats") samples of each.
]

== Covariance operators

A covariance operator is a mean embedding under the product kernel, so every estimator applies to it,
with zero as the centre. On the five standard tables, at 10 and 40 rows, the Hilbert–Schmidt risk ratio
of empirical Bayes runs from #fact("covariance-least") to #fact("covariance-most"). The worst is on the
#fact("covariance-worst") table, whose operator is nearly of rank one. With zero as the centre, James–Stein is
slightly better, and has at most #fact("covariance-james-stein").

= Conclusion

One prior in the kernel eigenbasis serves to estimate and to decide. For one sample, most of the gain comes
from the centre. It is small at the median bandwidth, large at narrow ones, and can turn to a loss on data
far from the centre's family. With several terms, and for decisions, the gain is larger. The level is exact
for exchangeable units. Elsewhere it rests on simulation, as the intervals do, and some cases fall short.
A proof of lower risk for kernel features at finite $n$, and of the screen's false discovery rate, remain open.
