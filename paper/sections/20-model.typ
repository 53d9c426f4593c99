#import "../style.typ": *

= The model <model>

== One sample

*Centre and basis.* A _reference_ supplies a centre $mu_0$ and an eigenbasis. By default it is a
Gaussian fitted to the sample, times smoothed frequencies for any categories. Its covariance has
oracle-approximating shrinkage, in scikit-learn's variant, which omits the terms in $2 \/ d$
@sklearnoas. If the columns' normal quantile plots are clearly bent, it is a Gaussian copula instead, with
each column's own values. $mu_0$ is the reference's embedding, and
the basis is that of its covariance operator, from 256 quasi-random points. A user may bring
other rows instead. For kernels on arbitrary objects, $mu_0 = 0$ and the basis is the sample's.

*Bands.* One sample gives one observation of each direction, too little to estimate a variance. So
directions whose eigenvalues $gamma$ lie within a factor of four form a band, and all that remains is
one more. Let $P_b$ project on band $b$, and let $C_b$ be the sampling covariance within it. The
prior is the Gaussian measure
$ mu tilde N(mu_0, sum_b s_b C_b), quad log s_b = a + p (log gamma_b - overline(log gamma)), $
where the bar is a mean weighted by noise, $a tilde N(0, 2.5^2)$, and $p$ is half-normal on $[0, 2]$.
Given the signal-to-noise ratios $s_b$, the posterior mean is
$ m = mu_0 + sum_b f_b P_b (hat(mu) - mu_0), quad f_b = s_b / (1 + s_b). $
The slope $p = 0$ gives James–Stein's single factor, and $p = 1$ gives RKME's filter (@posterior-means).

*Likelihood.* A band is summarised by its energy $E_b = norm(P_b (hat(mu) - mu_0))^2$, its noise
$N_b$ and its degrees of freedom $nu_b$. The noise is the covariance between $P_b hat(mu)$ and
$P_b (hat(mu) - mu_0)$, from a jackknife that refits the centre without each fold. We take $E_b$ to
be Gamma with shape $nu_b \/ 2$ and mean $N_b (1 + s_b)$. This matches two moments; it is an
approximation, and not the exact likelihood. _Empirical Bayes_ sums the posterior of $(a, p)$ on a
grid, and _full Bayes_ samples it with the No-U-Turn sampler (NUTS). The estimate is the posterior mean:
$m$ with each $f_b$ at its own mean.

*A kernel from the sample.* If the kernel measures $d > 2$ columns in the sample's own deviations, new
rows are farther apart than the sample's are. For $n <= 200$ we then take the sample to show $mu \/ c$, with
$c = exp(-(1 - 2 \/ d)(n + 1) \/ (2 n (n - 3)))$, whose factor $1 - 2 \/ d$ is empirical.

*Uncertainty.* A draw is $m + t delta + u h$, whose mean is $m$. Intervals and the ball are its quantiles.
The deviation $delta$ keeps the sample's jackknife noise in
proportion to $f_b$ and the centre's in proportion to $1 - f_b$, and adds the prior's remaining variance,
$f_b (1 - f_b) N_b$, with $f_b$ drawn from its posterior. $t$ is a Student scale with $n - 1$ degrees of
freedom.

The last term is an error in the embedding's height. At a new row, an estimate falls short by
$chevron.l mu - m, mu chevron.r$ on average, whose posterior mean is the risk $R = EE norm(mu - m)^2$. But
$delta$ is made of features that, under a narrow kernel, vanish at a new row. So $h$ is the embedding of the fitted
Gaussian with four times its covariance, and $u$ is a centred Gamma variable of shape 0.23. The variance of
$u h$ at a typical row is $R^2 + (2 S)^2$, for the shortfall $S$ at held-out rows, up to $EE norm(u h)^2 = 10 R$, and the variance of $delta$ gives up the share
$EE norm(u h)^2 \/ R$, down to 0.4. The data do not update $u$. Its constants were chosen by
simulation, so we judge the intervals by their coverage.

== Several terms

In a study, a row has a design $z_t$ for each term $t$ of a formula: a factor, a slope, an interaction
or a cluster. Its feature is
$ phi = mu + sum_t z_t^top u_t + epsilon, quad u_t tilde N(0, sum_b s_(t b) C_b), $
where $C_b$ is now the covariance of $epsilon$ in band $b$. In the eigenbasis this is one linear mixed model
for each direction, and a band's directions share their variance ratios. Each $log s_(t b)$ is a random walk
over the bands. The likelihood is the restricted one, which needs only sums over the rows. A cell's
estimate, whether or not it has rows, is the best linear predictor at the ratios' posterior means. The
levels of the finest random intercept also get their own noise, move toward levels that they cannot be told
from, and never stray far from their own mean. Many small groups are the case of one term.
