#import "../style.typ": *

#pad(x: 1.2cm, y: 0.4cm, text(size: 9.5pt)[
  *Abstract.* We put one Gaussian-measure prior on a kernel mean embedding, in the kernel's
  eigenbasis, with one term or several, and use it to estimate and to decide. Around a centre that is
  fitted to the sample, it gives an estimate with #fact("held_out-median-empirical_bayes") of the plain
  average's risk at the median bandwidth, and #fact("held_out-narrow-empirical_bayes") at a narrow one, on
  held-out tables. With a term for each factor of a study, it is a mixed model of whole distributions.
  Its Bayes factor, as the statistic of a permutation test, has a mean power of #fact("power-default")
  over #fact("power-problems") problems, against #fact("power-best-rival") for the best of four rivals.
  On Stein features it has #fact("fit-fit_test"), against #fact("fit-KSDAgg") for KSDAgg. Learnt from many
  small groups, it finds #fact("screen-found") of the changed ones, where a loop of tests finds
  #fact("screen-loop"). Put on a density ratio, it carries a sample to another population. The levels of
  the permutation tests are proved. The intervals are checked by simulation; we ablate the model, and
  show where it loses.
])
