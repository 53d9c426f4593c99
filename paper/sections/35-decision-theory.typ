#import "../style.typ": *

#theorem[the test's level][
  Let a finite group $G$ of rearrangements leave the law of the data $D$ unchanged. Let $g_0$ be the
  identity, and draw $g_1, ..., g_B$ uniformly from $G$. Let $S_b = S(g_b D, W)$, where $W$ is a function
  of $D$ that $G$ leaves unchanged, and let $T_b$ be a function of $S_b$ and of the unordered collection
  $S_0, ..., S_B$. Then $p = \#{b : T_b >= T_0} \/ (B + 1)$ has $PP(p <= alpha) <= alpha$.
] <level>

#proof[
  Draw $g$ uniformly from $G$, and replace $D$ by $g D$, which changes neither its law nor $W$. The
  rearrangements $g, g_1 g, ..., g_B g$ are independent and uniform. Given $D$, the $S_b$ are therefore
  exchangeable, and so are the $T_b$. At most $alpha (B + 1)$ of the indices can have so few values at or
  above their own, and each index is as likely as any other to be among them.
]

This is the classical argument for permutation tests. Here $W$ holds the kernels, their eigenbases
and the priors; $S$ is the vector of Bayes factors; and $T$ scales them down and averages them. Strata,
clusters of one size and random bins of rows only make $G$ smaller, and a simulator's replicates are
exchangeable with its data. Weights, unequal clusters, blocks, residuals and random signs are not covered;
there we only measure the level.

#theorem[the Bayes factor is optimal on average][
  Let $z tilde N(theta, I)$, and let $pi$ be any mixture of the priors $N(0, "diag"(s))$, in any bases. Among all tests
  of $theta = 0$ with level $alpha$, the one that rejects for a large mean Bayes factor has the greatest power
  averaged over $theta tilde pi$.
] <optimal>

#proof[
  Under one prior, $z_j tilde N(0, 1 + s_j)$, whose density over that of $N(0, 1)$ is
  $exp(f_j z_j^2 \/ 2) \/ sqrt(1 + s_j)$. So the mean Bayes factor is the likelihood ratio of the marginal
  law of $z$ to the null. A test's average power is its power against that marginal law, and the
  Neyman–Pearson lemma applies.
]

As $tau -> 0$, $log "BF" \/ tau$ tends to $1/2 sum_j d_j (z_j^2 - 1)$. So MMD is the optimal statistic for
signals too faint to detect. The claim is modest: it holds in the Gaussian limit, and on average over
our prior. Against any one alternative, another test is better.

#theorem[the screen's level][
  Suppose that an unchanged group's rows are exchangeable with the control's, given all other rows. If
  the $L$-th permutation is the $h$-th to reach its statistic, then $p = h \/ L$ has
  $PP(p <= alpha) <= alpha$. Stopping early flags the same groups as Benjamini–Hochberg on these p-values.
] <screen-level>

#proof[
  The features see the rows without their labels, and the prior sees besides only other groups. So both
  are a $W$ as in @level. Let $M = ceil(h \/ alpha)$. Then $p <= alpha$ means that fewer than $h$ of the
  first $M - 1$ permutations reach the statistic, which by @level has a probability of at most
  $h \/ M <= alpha$. After $t$ permutations of which $r < h$ have reached it, $L >= t + h - r$, so
  $h \/ (t + h - r)$ is an upper bound on $p$. These bounds only fall, so a flag stays. At the end, only
  flagged groups have a bound in the place of their $p$, and lowering a flagged p-value changes no flag.
]

Among $m$ groups, the false discovery rate at a nominal $q$ is thus at most $q sum_(i <= m) 1 \/ i$, by
the bound of Benjamini and Yekutieli for any dependence. That it is at most $q$ would need positive
dependence. A shared control makes that plausible, but we have only measured it. Without a control, the
other groups are among the permuted rows, and the p-values are approximate.
