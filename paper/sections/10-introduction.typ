#import "../style.typ": *

= Introduction

A positive-definite kernel $k$ maps a distribution to one function, $mu = EE k(X, dot)$, in its
reproducing kernel Hilbert space $cal(H)$. Two-sample tests, measures of dependence, kernel
Bayes' rule and learning on distributions all start from an estimate of $mu$, and nearly all use
$hat(mu) = 1/n sum_i phi_i$, where $phi_i = k(x_i, dot)$.

That is the mean of a vector with many coordinates, so it invites shrinking. Stein showed in 1956 that
the usual estimate of a normal mean is inadmissible in three or more dimensions, and James and Stein gave
a better one in 1961; see @brown2012.
Muandet and colleagues shrank embeddings toward zero: by one factor, by a ridge penalty
@muandet2014 @muandet2016, and by other spectral filters @muandet2014spectral. Flaxman and
colleagues gave the embedding a Gaussian-process posterior @flaxman2016. We find that shrinking
toward zero gains little at the usual bandwidth, whatever the filter, because zero is far from the
truth. The gain lies in a better centre. Since that centre is fitted to the same rows, the
difficulty is to measure the noise honestly.

A lower error in the norm is seldom what people decide on, however. They ask which factors of a study
matter, whether two samples differ, whether a model fits, or how it will do on new rows. We show that the
same prior answers those questions, and that this is where it pays most. @model gives the model, with one
term and with several, and @decisions its uses. @theory has what we can prove, and @experiments what we
have only measured.

Throughout, the _loss_ of an estimate $m$ is $norm(m - mu)^2$ in $cal(H)$, its _risk_ is the mean
loss, and a _risk ratio_ is a risk divided by that of $hat(mu)$ on the same samples. $K$ is the
Gram matrix, with eigenvalues $d_j$. With $C$ the covariance operator of $k(X, dot)$, the plain
average has the risk $Delta = tr C \/ n$, and
$hat(Delta) = (1/n sum_i K_(i i) - norm(hat(mu))^2) \/ (n - 1)$ estimates it without bias. There are
two baselines. _James–Stein_ is $t + f (hat(mu) - t)$ with
$f = max(0, 1 - hat(Delta) \/ norm(hat(mu) - t)^2)$, and $t = 0$ unless we say otherwise. _RKME_, the
regularised embedding, weights the $phi_i$ by $(K + lambda I)^(-1) K bold(1) \/ n$, with $lambda$ from
exact leave-one-out. It is called F-KMSE in @muandet2014 and S-KMSE in @muandet2016.
