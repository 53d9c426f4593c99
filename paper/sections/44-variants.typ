#import "../style.typ": *

== Other regularisers

@tab-regularisers adds the other spectral filters and the Gaussian process (GP) of @flaxman2016. That
GP is fitted to the plain average's values at the data, and under Lebesgue measure its norm in $cal(H)$
is poorly controlled. It was not made for that loss, so the table also has the squared error at single
rows. There its ratios are #fact("gp-median-pointwise") and #fact("gp-narrow-pointwise"), and ours are
#fact("ours-median-pointwise") and #fact("ours-narrow-pointwise"). _A gain in the norm need not be a gain at
the data:_ shrinking toward zero lowers the estimate exactly where the rows lie.

#results("regularisers")[
  Squared error over the plain average's, in the norm and at rows outside the sample, on the five
  standard tables with #fact("regularisers-repeats") samples a cell.
]

== Taking the model apart

@tab-ablation changes one part at a time, on twenty rows from two mixtures and three real tables. All
variants see the same samples. The centre matters most for risk. One band has the ratios
#fact("one-band-median") and #fact("one-band-narrow"), against #fact("all-bands-median") and
#fact("all-bands-narrow") for several, so the bands buy little risk. They make the model hold
James–Stein and RKME as special cases, and they show at which scales the data leave the centre. For
coverage, refitting the centre matters most, and then the error in the height: without it the narrow
intervals cover #fact("no-height-narrow").

Full Bayes has the ratios #fact("bayes-median") and #fact("bayes-narrow"), where empirical Bayes has
#fact("empirical_bayes-median") and #fact("empirical_bayes-narrow") on the same samples. Of its
#fact("sampler-fits") fits, #fact("sampler-clean") had an R-hat of at most 1.01, a bulk effective sample
size of at least 400, and no divergence. Five other hyperpriors, from $a tilde N(0, 1)$ to
$N(0, 6^2)$ and with $p$ fixed at 0 or 1, move the ratio by at most #fact("hyperprior-change").

#results("ablation")[
  Ablation, over #fact("ablation-repeats") samples of each population. For the median bandwidth, then the narrow one: the risk
  ratio; the 90% ball's coverage and radius; and the 90% intervals' coverage and width. Radius and width
  are over the default's.
]

== Where we lose <losses>

We drew 10 to 200 rows from populations that are far from Gaussian: heavy-tailed, skewed, clustered or
discrete in 1, 2 and 10 dimensions, and an unscaled real table. Of #fact("losses-cells") cells,
empirical Bayes had more risk than the plain average in #fact("losses-to-plain"), by over two standard
errors in #fact("losses-clear"), and more than James–Stein in #fact("losses-to-james-stein")
(@tab-losses). A low effective dimension, where @inadmissible offers nothing, is not the whole cause:
it exceeds two in #fact("losses-above-two") of the losing cells. There the centre is wrong, and so there
is little to gain, while the factors are still estimated with noise. On these populations
$norm(m - hat(mu))^2$ averages at most #fact("largest-move") times the plain average's risk.

#results("losses")[
  The cells in which empirical Bayes did worst: risk ratios with standard errors over
  #fact("losses-repeats") samples, and the effective dimension $tr C \/ norm(C)$.
]
