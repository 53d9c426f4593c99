#import "../style.typ": *

#pad(x: 1.2cm, y: 0.4cm, text(size: 9.5pt)[
  *Abstract.* We put one Gaussian-measure prior on a kernel mean embedding, in the kernel's
  eigenbasis, and use it four times. Around a centre that is fitted to the sample, it gives an estimate
  with #fact("standard-median-ratio") of the plain average's risk at the median bandwidth, and
  #fact("standard-narrow-ratio") at a narrow one, where its 90% ball has
  #fact("narrow-radius") of the bootstrap's radius. Its Bayes factor, as the statistic of an exact
  permutation test, has a mean power of #fact("power-default") over #fact("power-problems") problems,
  against #fact("power-best-rival") for the best of five rivals. Learnt from many small groups, it
  finds #fact("screen-found") of the changed ones at a false discovery rate of 0.1, where a loop of
  tests finds #fact("screen-loop"). The levels of the test and of the screen's p-values are proved. The
  intervals are checked by simulation; we ablate each part of the model, and show
  where the method loses.
])
