anderson2001:
  type: article
  title: A New Method for Non-Parametric Multivariate Analysis of Variance
  author: ["Anderson, M. J."]
  date: 2001
  parent: { type: periodical, title: Austral Ecology, volume: 26 }
moreo2021:
  type: article
  title: "QuaPy: A Python-Based Framework for Quantification"
  author: ["Moreo, A.", "Esuli, A.", "Sebastiani, F."]
  date: 2021
  parent: { type: proceedings, title: ACM International Conference on Information and Knowledge Management }
bach2022:
  type: article
  title: "DoubleML: An Object-Oriented Implementation of Double Machine Learning in Python"
  author: ["Bach, P.", "Chernozhukov, V.", "Kurz, M. S.", "Spindler, M."]
  date: 2022
  parent: { type: periodical, title: Journal of Machine Learning Research, volume: 23 }
schrab2022:
  type: article
  title: KSD Aggregated Goodness-of-Fit Test
  author: ["Schrab, A.", "Guedj, B.", "Gretton, A."]
  date: 2022
  parent: { type: proceedings, title: Advances in Neural Information Processing Systems }
