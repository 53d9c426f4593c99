#import "../style.typ": *

== Real tables, and the rivals

A real table is standardised, and sampled with replacement at $n = 10$ and $40$. The whole table is
the population, so the loss is again exact. The _standard_ suite has four synthetic families and five
tables from scikit-learn. The _skewed_ one has six tables of counts, zeros and long tails from R
packages. *The method's constants were tuned on these two suites, and on six more such tables.* The eight tables of the _held-out_
suite played no part in that.

@tab-rivals gives the risks. James–Stein toward our fitted centre has most of our gain, with
#fact("standard-median-centre") against #fact("standard-median-ratio") and
#fact("standard-narrow-centre") against #fact("standard-narrow-ratio"). So the gain comes from the
centre, and little of it from the bands. On the held-out tables our ratios are
#fact("held_out-median-ratio") and #fact("held_out-narrow-ratio").

Those rows use the population's kernel, which no user has. The last two rows are the call that users
make, whose kernel comes from the sample. It has #fact("own_call-median-ratio") of the plain
average's risk, against James–Stein's #fact("own_call-median-james_stein"). On the held-out tables the two are
#fact("own_call_held_out-median-ratio") and #fact("own_call_held_out-median-james_stein"). A kernel in the sample's own
units flatters that sample, which favours any shrinking toward zero. Without the allowance of
@model, our first figure would be #fact("own-call-without").

#results("rivals")[
  Risk ratios: geometric means over a suite's cells, and our worst cell. A cell has
  #fact("least-repeats") to #fact("most-repeats") samples, and the standard errors of our means are at most
  #fact("rivals-error").
]

== Calibration

@fig-calibration sets coverage against the stated probability. The pointwise intervals are near their
stated rate only at high probabilities: at 90% they cover #fact("pointwise-90"), but at 50% they cover
#fact("pointwise-50"), and at 10% #fact("pointwise-10"). One reason is that an interval always holds the estimate. The 90% ball covers
#fact("ball-90") on average, and #fact("ball-least") in the worst of #fact("ball-cells") cells, a figure
that few samples make noisy. @tab-bootstrap compares both with the Bayesian bootstrap around the
plain average.

#plot("calibration")[
  Coverage, averaged over the three suites. Pointwise coverage is at rows outside the sample.
]

#results("bootstrap")[
  Coverage at 90%, and our sizes over the Bayesian bootstrap's. The interval score adds to the width
  twenty times any miss.
]
