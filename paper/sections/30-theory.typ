#import "../style.typ": *

= Theory <theory>

The rows are independent and identically distributed, and $EE k(X, X) < oo$. The library's
tests check each theorem numerically. @oracle is essentially that of @muandet2014. @inadmissible is James
and Stein's result, under Bock's condition of 1975 for unequal variances, and with Stein's integration by
parts; we only carry it to a Hilbert space. For an unknown covariance, see @berger1977.

#theorem[the oracle factor][
  Fix $t in cal(H)$, let $D = norm(mu - t)^2$, and suppose $Delta > 0$. For every distribution, the
  estimate $t + f (hat(mu) - t)$ has less risk than $hat(mu)$ exactly when
  $(D - Delta) \/ (D + Delta) < f < 1$. The best factor is $f^* = D \/ (D + Delta)$, which lowers the
  risk by $Delta^2 \/ (D + Delta)$.
] <oracle>

#proof[
  The error is $f (hat(mu) - mu) + (1 - f)(t - mu)$. Its first term has mean zero and its second is
  fixed, so the risk is $f^2 Delta + (1 - f)^2 D$. This parabola equals $Delta$ at both ends of the
  stated interval, and is least midway, where it is $D Delta \/ (D + Delta)$.
]

The share saved is $Delta \/ (D + Delta)$: large only if the target is about as near the truth as the
noise is. For $t = 0$ and the median bandwidth, $D$ is far larger than $Delta$. But $f^*$ depends on
$mu$, so this theorem gives no estimator. The next one does, at the price of a model.

#theorem[inadmissibility under a Gaussian measure][
  Let $Y tilde N(mu, Sigma)$ on a separable Hilbert space, where $Sigma = C \/ n$ is known and has
  finite trace. Suppose that the effective dimension $tr C \/ norm(C)$ exceeds 2, and put
  $c = tr Sigma - 2 norm(Sigma)$. Then for every $mu$ and every fixed $t$, the estimate
  $Y - c (Y - t) \/ norm(Y - t)^2$ has a risk below that of $Y$ by at least
  $c^2 \/ (tr Sigma + norm(mu - t)^2)$. So $Y$ is inadmissible.
] <inadmissible>

#proof[
  Translate so that $t = 0$. In an eigenbasis of $Sigma$, the coordinates $Y_j$ are independent
  normals with variances $lambda_j$. As $sum_j lambda_j > 2 max_j lambda_j$, at least three are
  positive, which makes $V = EE norm(Y)^(-2)$ finite. Expanding the loss, the risk is
  $ tr Sigma - 2 c EE (chevron.l Y - mu, Y chevron.r) / norm(Y)^2 + c^2 V. $
  With the other coordinates held fixed, $Y_j \/ norm(Y)^2$ is almost surely a smooth function of
  $Y_j$, whose derivative is at most $norm(Y)^(-2)$ in size. Integrating by parts against the normal
  density gives
  $ EE ((Y_j - mu_j) Y_j) / norm(Y)^2 = lambda_j EE [1 / norm(Y)^2 - (2 Y_j^2) / norm(Y)^4]. $
  We may sum over $j$ under the expectations, since the partial sums on the left are bounded by
  $norm(Y - mu) \/ norm(Y)$, which is integrable by Cauchy–Schwarz. Because
  $sum_j lambda_j Y_j^2 <= norm(Sigma) norm(Y)^2$, the sum is at least $c V$. The risk is therefore at
  most $tr Sigma - c^2 V$, and $V >= 1 \/ EE norm(Y)^2$ by Jensen's inequality.
]

*Kernel features are not Gaussian.* Under a Gaussian kernel, $phi_i$ lies on the unit sphere, so
$hat(mu)$ is only asymptotically normal. Its covariance is unknown, and is tied to its mean. Our
centre is not fixed either. @inadmissible thus does not show that the plain average is inadmissible
for a real distribution at a finite $n$, nor that any estimator of this paper dominates it. Ours does
not: the experiments have cases where it loses.

#theorem[the baselines are posterior means][
  Let $mu tilde N(t, Pi)$, and given $mu$ let $hat(mu) tilde N(mu, Sigma)$.
  (i) If $Pi = s Sigma$, the posterior mean is $t + f (hat(mu) - t)$ with $f = s \/ (1 + s)$; and if
  $tr Sigma = hat(Delta)$, matching $norm(hat(mu) - t)^2$ to its expectation over $s >= 0$ gives
  James–Stein. (ii) Let $S = 1/n sum_i phi_i times.o phi_i$. If $t = 0$, $Sigma = S \/ n$ and
  $Pi = S^2 \/ lambda$, the posterior mean is RKME with the penalty $lambda$.
] <posterior-means>

#proof[
  In both cases $Pi$ and $Sigma$ share an eigenbasis, with eigenvalues $pi_j$ and $sigma_j$. The
  coordinates are independent pairs of normals, so the posterior mean multiplies coordinate $j$ of
  $hat(mu) - t$ by $pi_j \/ (pi_j + sigma_j)$. In (i) this is $s \/ (1 + s)$, and
  $EE norm(hat(mu) - t)^2 = (1 + s) tr Sigma$ gives $f$. In (ii), write $Phi w = sum_i w_i phi_i$, so
  that $n S = Phi Phi^*$, $K = Phi^* Phi$ and $hat(mu) = Phi bold(1) \/ n$. The multiplier is the
  operator $(n S + lambda I)^(-1) n S$, and
  $(Phi Phi^* + lambda I)^(-1) Phi Phi^* Phi = Phi (K + lambda I)^(-1) K$.
]

In (ii) the prior is built from the sample. Its signal-to-noise ratio, $d_j \/ lambda$, is
proportional to the eigenvalue: the slope $p = 1$ of @model.

#theorem[the rate][
  Let $m = mu_0 + sum_b f_b P_b (hat(mu) - mu_0)$, where the $P_b$ are orthogonal projections that sum
  to the identity, and $mu_0$, $P_b$ and $f_b in [0, 1]$ may all depend on the sample. Suppose that
  $1 - f_b <= kappa N_b \/ E_b$ for a constant $kappa$, and that $EE sum_b N_b <= A \/ n$. Then
  $ (EE norm(m - mu)^2)^(1\/2) <= (sqrt(tr C) + sqrt(kappa A)) \/ sqrt(n). $
  RKME obeys it with $EE lambda \/ 4$ in
  the place of $kappa A$.
] <rate>

#proof[
  By orthogonality, $norm(m - hat(mu))^2 = sum_b (1 - f_b)^2 E_b <= sum_b (1 - f_b) E_b <= kappa sum_b N_b$.
  Minkowski's inequality adds the root of its mean to $sqrt(Delta)$. For RKME, let $u_j$ be the coordinates of
  $bold(1) \/ n$ in the eigenbasis of $K$. Then
  $norm(m - hat(mu))^2 = sum_j u_j^2 d_j lambda^2 \/ (d_j + lambda)^2 <= lambda \/ (4 n)$, because
  $(d_j + lambda)^2 >= 4 d_j lambda$ and $sum_j u_j^2 = 1 \/ n$.
]

James–Stein and B-KMSE meet the conditions with one band, $kappa = 1$ and $A = tr C$, and R-KMSE with
$kappa = 2$. Nothing requires the reference to be right. We have not proved that leave-one-out keeps RKME's
$EE lambda$ bounded, nor that the band model's posterior mean meets the first condition. @losses measures
how far it moves from the plain average, and what a wrong reference costs.
