#import "../style.typ": *

== Real tables, and the rivals

A real table is standardised, and sampled with replacement at $n = 10$ and $40$. The whole table is
the population, so the loss is again exact. The _standard_ suite has four synthetic families and five
tables from scikit-learn. The _skewed_ one has six tables of counts, zeros and long tails from R
packages. *The method's constants were tuned on these two suites, and on six more such tables.* The eight tables of the _held-out_
suite played no part in that.

@tab-rivals gives the risks. James–Stein toward our fitted centre has most of our gain, with
#fact("standard-median-james_stein_to_centre") against #fact("standard-median-empirical_bayes") and
#fact("standard-narrow-james_stein_to_centre") against #fact("standard-narrow-empirical_bayes"). So the gain comes from the
centre, and little of it from the bands. On the held-out tables our ratios are
#fact("held_out-median-empirical_bayes") and #fact("held_out-narrow-empirical_bayes").

Two more rivals bear that out. No constant multiple of the plain average can do better than the oracle's,
which has #fact("held_out-median-oracle_multiple") and #fact("held_out-narrow-oracle_multiple") on those
tables. A Dirichlet process whose base measure is our centre has
#fact("held_out-median-dirichlet_process") and #fact("held_out-narrow-dirichlet_process"), about as we do. But
it takes that centre as known, so its 90% intervals cover
#fact("held_out-median-dirichlet_process-covers") and #fact("held_out-narrow-dirichlet_process-covers"), where
ours cover #fact("held_out-median-empirical_bayes-covers") and #fact("held_out-narrow-empirical_bayes-covers").

Those figures use the population's kernel, which no user has. The table's last two rows are the call that users
make, whose kernel comes from the sample. It has #fact("own_call-median-empirical_bayes") of the plain
average's risk, against James–Stein's #fact("own_call-median-james_stein"). On the held-out tables the two are
#fact("own_call_held_out-median-empirical_bayes") and #fact("own_call_held_out-median-james_stein"). A kernel in the sample's own
units flatters that sample, which favours any shrinking toward zero. Without the allowance of
@model, our first figure would be #fact("own_call-median-no allowance for the kernel").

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
