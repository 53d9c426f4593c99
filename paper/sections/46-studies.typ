#import "../style.typ": *

== Mixed models

We drew five rows from each cell of #fact("mixed-tables") real tables, crossed by three or four factors,
and left some cells empty. @tab-mixed-risk compares the model with the plain average, and with a one-way
hierarchy that knows the cells but not their factors. The 90% intervals of the cells' values, means and
rates cover #fact("mixed-covers").

@tab-mixed-power compares the test of a term with PERMANOVA @anderson2001, as vegan's `adonis2` has it, restricted to
the right permutations. Most of our gain is on spreads, which its Euclidean distance does not see. The
level is #fact("mixed-levels") over all designs.

#results("mixed-risk")[The mixed model's risk, from the best table to the worst.]

#results("mixed-power")[
  Power of a term's test on real pupils in their schools, averaged over nested, unbalanced, crossed and
  repeated designs.
]

== Shift

On #fact("shift-tables") real tables, we estimated a classifier's error rate in a target that leans the
other way from the source (@tab-shift-errors). The intervals cover #fact("shift-covers"), and at least
#fact("shift-covers-outside") when a fifth of the target lies outside the source. For the classes' shares
(@tab-shift-shares), the gain over QuaPy's methods @moreo2021 is clear with 300 labelled rows a class, and slight
with 30. For a simulated treatment on the same tables' rows, our error is #fact("effect-over-peer") times that of
DoubleML @bach2022 with random forests, over few samples. Those intervals cover #fact("effect-covers"), since what the
regression cannot learn is left as bias.

#results("shift-errors")[
  Root mean squared error of an error rate after a covariate shift, from 500 rows a side. The first method is
  ours, the second our weights alone, and the rest are weights from classifiers or kernel mean matching.
]

#results("shift-shares")[
  Mean absolute error of the classes' shares, our intervals' coverage, and the level of the test that new shares
  explain the shift.
]

== Tests of fit

@tab-fit compares our test with the kernel Stein test under the inverse multiquadric kernel, and with KSDAgg @schrab2022,
both our own implementations. The mean powers are #fact("fit-fit_test"), #fact("fit-Stein test") and
#fact("fit-KSDAgg"). A rival is ahead on #fact("fit-behind") of the problems, by at most
#fact("fit-shortfall"). Our prior was tuned on these problems, with other samples. Given a
distribution's own draws too, it has #fact("fit-with-samples"). The level is
#fact("fit-level") on independent rows, and #fact("fit-dependent") on autoregressive chains and replicates.
It rejects #fact("fit-right-samplers") of the NUTS runs on five sound posteriors, and
#fact("fit-wrong-samplers") of those on the centred eight-schools funnel and of a mean-field fit.

#results("fit")[
  Power at the level 0.05, given only the log density. The named tables have a normal mixture fitted to them.
]
