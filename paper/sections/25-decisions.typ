#import "../style.typ": *

= The same prior, for decisions <decisions>

*A test.* Take the eigenbasis of the pooled rows' centred Gram matrix. Let $z_j$ be the difference of
two samples along direction $j$, in deviations of its noise. The prior of @model with the slope one
gives it the signal-to-noise ratio $s_j = tau d_j$. Against no difference, the Bayes factor is then
$ log "BF" = 1/2 sum_j (f_j z_j^2 - log(1 + s_j)), quad f_j = s_j / (1 + s_j). $
The squared maximum mean discrepancy (MMD) weights $z_j^2$ by $d_j$, and so hardly sees a direction
of small variance. The weights $f_j$ are those of regularised kernel Fisher discriminant analysis
@harchaoui2008. What the prior adds is the second term. It puts all kernels and all $tau$ on one scale,
so that they can simply be averaged, where MMD-FUSE takes a soft maximum of normalised statistics
@biggs2023, and MMDAgg a corrected least p-value @schrab2023.

We average over four values of $tau$, and over these kernels: the default one on all columns, at up
to eight bandwidths; one on each column's normal scores or categories, and one on its gaps; one on each
column's residual given the others; one on the rows' distance from the centre; and the products of
pairs of columns. All are chosen from the pooled rows. The labels' squared length is fixed, so the
noise's scale is integrated out, which turns $sum_j f_j z_j^2$ into a multiple of $-log(1 - R^2)$ for
a regularised $R^2$. A kernel whose factor averages more than one over the permutations is scaled
down. The p-value comes from permuting the labels. For independence, the directions are the products
of each variable's, with the products of their eigenvalues.

*Designs.* Only the rearrangements change when rows are not independent. Labels move within strata.
Whole clusters move, each weighted by its precision. Weighted rows are dealt out with their estimated odds.
Given other columns, or a mixed model's other terms, each feature is replaced by its residual.

*A test of fit.* Under a density with the score $s$, any smooth field $g$ gives a feature
$s dot g + "div" g$ whose mean is zero. We take the fields from the same kinds of kernel, let $z_j$ be
those features' standardised means, and calibrate the same Bayes factor by random signs, on blocks if the
rows are a chain. Where the model can be sampled, its draws first check that identity, and then serve as a
second sample. Against a simulator, the table is ranked among whole replicates.

*A shift.* To carry a source to a target, the log of their density ratio gets the prior. Its posterior mode
is an exponential tilt, which balances each direction as far as its imbalance stands out from the noise. A
mean in the target is a cross-fitted regression's, corrected by the weighted residuals; with two arms,
that is a treatment's effect. If the classes' shares moved instead, the target's embedding is a mixture of
the classes', and we infer its weights along the directions that tell them apart.

*A screen.* Now there are many small groups, and a control. Groups that differ tend to do so in the
same few ways, so the prior itself can be learnt. A group's statistic is its Bayes factor under a
mixture. Three broad priors expect a change in any smooth feature, in the whitened columns, or in one
column. Three more lie along the directions in which the _other_ groups' means vary beyond the largest
eigenvalue that noise would give. The other groups also set the mixture's weights. Each group is
permuted with the control until $h = 20$ permutations have reached its statistic, or until the
Benjamini–Hochberg rule flags it on the largest value that its p-value can still take. That way of
stopping is studied in @fischer2024.
