"""A learned network, and what evidence implies on it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache, partial
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from bayeskme.data.reading import Missing
from bayeskme.data.rows import read_row
from bayeskme.data.sample import Name, Sample
from bayeskme.data.sequences import read_sequence
from bayeskme.data.tables import as_pandas
from bayeskme.embedding.atoms import Atoms
from bayeskme.embedding.embedding import Embedding
from bayeskme.embedding.implied import Answers
from bayeskme.errors import InputError, warn
from bayeskme.gram.nystrom import kernel_note
from bayeskme.graphical.propagation import filling, messages
from bayeskme.graphical.propagation.messages import Arrow, arrows_of
from bayeskme.graphical.smoother import Smoother
from bayeskme.kernels.base import Kernel
from bayeskme.operators.analogues import Analogues
from bayeskme.operators.outputs import Outputs
from bayeskme.report.progress import progress_bar
from bayeskme.storage.archive import Result

_ROWS_REPLAYED, _MOST_ENTRIES = (100, 1000), 2**21
_PATTERNS_KEPT = 8  # of observed nodes


@dataclass(frozen=True, eq=False, repr=False)
class FittedBeliefPropagation(Result):
    """What `BeliefPropagation.fit` returns. `kernels` holds the kernel of each node's belief.

    Examples
    --------
    >>> days = pd.DataFrame({"sky": ["sun", "rain"] * 5, "street": ["dry", "wet"] * 5})
    >>> network = bk.graphical.BeliefPropagation().fit(days)
    >>> list(network.kernels)
    ['sky', 'street']
    """

    edges: tuple[Arrow, ...]
    kernels: dict[Name, Kernel]
    smoothers: tuple[Smoother, ...]
    damping: float
    tolerance: float
    max_iterations: int

    @property
    def missing(self) -> Missing:
        """Whether gaps are kept."""
        return self.smoothers[0].rows.missing

    def infer(self, evidence: Any = None) -> dict[Name, Embedding]:
        """Each node's belief, given the values of some nodes.

        A hidden node's belief puts non-negative weights on its training values, and an observed
        node's is its value.

        Parameters
        ----------
        evidence : dict or row of a frame, optional
            The observed nodes' values. If gaps were kept, `None` or NaN says that one was seen.

        Returns
        -------
        dict
            From each node to its `Embedding`.

        Examples
        --------
        >>> days = pd.DataFrame({"sky": ["sun", "rain"] * 5, "street": ["dry", "wet"] * 5})
        >>> network = bk.graphical.BeliefPropagation().fit(days)
        >>> network.infer()["sky"].expect().round(2).tolist()
        [0.5, 0.5]
        """
        evidence = {} if evidence is None else evidence
        if isinstance(evidence, pd.DataFrame) and len(evidence) == 1:
            evidence = evidence.astype(object).iloc[0]
        if not isinstance(evidence, Mapping | pd.Series):
            raise InputError(
                f"evidence is a {type(evidence).__name__}. Pass a dict from node to value, or one "
                "row as frame.iloc[i]; for many rows, use impute."
            )
        filling.require_nodes(evidence.keys(), self.kernels, "evidence")
        seen = {name: self._read_value(name, value) for name, value in evidence.items()}
        weights, troubles = self._solve(seen, 1)
        self._report(troubles, "evidence")
        return {
            name: Embedding(kernel, Atoms.of(seen[name]), np.ones(1))
            if name in seen
            else self._belief(name, weights[name][:, 0], frozenset(seen))
            for name, kernel in self.kernels.items()
        }

    def impute(self, frame: Any, *, progress: bool | None = None) -> pd.DataFrame:
        """A copy with the nodes' gaps filled: by the belief's mean, or its likeliest category.

        Parameters
        ----------
        frame : data frame
            With a column for each node. Other columns are left as they are.
        progress : bool, optional
            Whether to show a bar.

        Returns
        -------
        pandas.DataFrame

        Examples
        --------
        >>> days = pd.DataFrame({"sky": ["sun", "rain"] * 5, "street": ["dry", "wet"] * 5})
        >>> network = bk.graphical.BeliefPropagation().fit(days)
        >>> network.impute({"sky": [None], "street": ["wet"]})["sky"].tolist()
        ['rain']
        """
        frame = as_pandas(frame, "frame")
        positions = filling.positions_of(frame, self.kernels, "frame")
        known, gaps = {}, {}
        for name, j in positions.items():
            kernel, column = self.kernels[name], self._columns[name]
            known[name], gaps[name] = read_sequence(frame.iloc[:, j], "frame", column, kernel.hints)
        guesses = {name: np.zeros(len(frame)) for name in positions}
        troubles: dict[str, np.ndarray] = {}
        chunks = filling.alike_in_gaps(np.column_stack(list(gaps.values())))
        with progress_bar(sum(map(len, chunks)), "rows", progress) as bar:
            for rows in chunks:
                seen = {name: known[name].take(rows) for name in known if not gaps[name][rows[0]]}
                weights, found = self._solve(seen, len(rows))
                for name, shares in weights.items():
                    column, kernel = self._columns[name], self.kernels[name]
                    guesses[name][rows] = filling.best_guesses(column, kernel, shares)
                for trouble, flags in found.items():
                    troubles.setdefault(trouble, np.zeros(len(frame), dtype=bool))[rows] = flags
                bar.update(len(rows))
        self._report(troubles, "frame")
        result = frame.copy()
        for name, j in positions.items():
            if gaps[name].any():
                parts = gaps[name], self._columns[name], guesses[name][gaps[name]]
                result.isetitem(j, filling.filled(frame.iloc[:, j], *parts).array)
        return result

    def _lines(self) -> list[str]:
        has_loop = messages.schedule(self._neighbours, list(self.kernels)).has_loop
        shown = [f"{a} – {b}" for a, b in self.edges[:8]] + ["…"] * (len(self.edges) > 8)
        return [
            f"Belief propagation on {len(self.kernels)} nodes, {'with' if has_loop else 'without'} "
            f"loops, from {len(self.smoothers[0].rows)} rows",
            f"edges: {', '.join(shown)}",
            *kernel_note(max(smoother.missed for smoother in self.smoothers)),
        ]

    @cached_property
    def _smoothers(self) -> dict[Arrow, Smoother]:
        return dict(zip(arrows_of(self.edges), self.smoothers, strict=True))

    @cached_property
    def _columns(self) -> dict[Name, Sample]:
        return {own: smoother.rows for (own, _), smoother in self._smoothers.items()}

    @cached_property
    def _neighbours(self) -> dict[Name, list[Name]]:
        return {name: [b for a, b in self._smoothers if a == name] for name in self.kernels}

    def _belief(self, name: Name, weights: np.ndarray, observed: frozenset[Name]) -> Embedding:
        """Each message smooths twice, so a number's spread comes from analogues."""
        outputs, answers = self._outputs[name], None
        if observed and outputs.numbers and all(each.smooths for each in self.smoothers):
            answers = Answers(
                lambda: self._analogues(observed)[name]().points(weights),
                lambda: self._analogues(observed)[name]().keep_means,
            )
        return Embedding(outputs.kernel, *Atoms.of(outputs.rows).merged(weights), answers=answers)

    @cached_property
    def _outputs(self) -> dict[Name, Outputs]:
        return {name: Outputs(self.kernels[name], rows) for name, rows in self._columns.items()}

    @cached_property
    def _analogues(self) -> Callable[[frozenset[Name]], dict[Name, Callable[[], Analogues]]]:
        """For each hidden node, some training rows as they are inferred from these nodes."""

        def replay(observed: frozenset[Name]) -> dict[Name, Callable[[], Analogues]]:
            values = np.hstack([rows.values for rows in self._columns.values()])
            count = int(np.clip(_MOST_ENTRIES // len(values), *_ROWS_REPLAYED))
            cases = np.random.default_rng(0).permutation(np.lexsort(values.T))[:count]
            seen = {
                name: rows.take(cases) for name, rows in self._columns.items() if name in observed
            }
            shares = np.bincount(cases, minlength=len(values)) / len(cases)
            placing = scipy.sparse.eye_array(len(values), format="csc")[:, cases]

            def learn(name: Name, weights: np.ndarray) -> Analogues:
                def fitted(values: np.ndarray) -> np.ndarray:
                    return placing @ (weights.T @ values)

                return Analogues.learn(self._outputs[name], shares, fitted, fitted)

            found = self._solve(seen, len(cases))[0]
            return {name: cache(partial(learn, name, weights)) for name, weights in found.items()}

        return lru_cache(_PATTERNS_KEPT)(replay)

    def _read_value(self, name: Name, value: Any) -> Sample:
        if pd.isna(value) is True and self.missing == "raise":
            raise InputError(
                f"evidence has the missing value {value} for {name!r}. Leave an unobserved node "
                "out, as row.dropna() does."
            )
        return read_row(value, f"evidence[{name!r}]", self._columns[name], self.kernels[name].hints)

    def _solve(
        self, seen: dict[Name, Sample], count: int
    ) -> tuple[dict[Name, np.ndarray], dict[str, np.ndarray]]:
        """The hidden nodes' weights, (n, count), and the rows that each warning applies to."""
        hidden = [name for name in self.kernels if name not in seen]
        evidence, troubles = {}, dict[str, np.ndarray]()
        for (own, other), smoother in self._smoothers.items():
            if own in seen and other not in seen:
                coordinates, is_strange = smoother.coordinates(seen[own])
                receiver = self._smoothers[other, own]
                evidence[own, other] = messages.message(receiver, smoother.ratios(coordinates))
                trouble = (
                    f"the value of {own!r} is unlike all that were learned from, so the beliefs "
                    "are a guess. Check its units or spelling."
                )
                troubles[trouble] = troubles.get(trouble, False) | is_strange
        beliefs = messages.propagate(
            self._smoothers,
            self._neighbours,
            hidden,
            evidence,
            (len(self.smoothers[0].rows), count),
            damping=self.damping,
            tolerance=self.tolerance,
            max_iterations=self.max_iterations,
        )
        unsettled = (
            f"the messages have not converged in {self.max_iterations} iteration(s). Raise "
            "max_iterations or damping, or remove an edge from each loop."
        )
        conflict = (
            "the observed values contradict each other under the model, so the beliefs are a "
            "compromise. Check them, or leave one out."
        )
        troubles |= {unsettled: beliefs.change > self.tolerance, conflict: beliefs.is_conflict}
        return beliefs.weights, troubles

    @staticmethod
    def _report(troubles: dict[str, np.ndarray], argument: str) -> None:
        for trouble, flags in troubles.items():
            if flags.any():
                which = f", in {flags.sum()} of {len(flags)} rows, first in row {flags.argmax()}"
                warn(f"{argument}{which * (len(flags) > 1)}: {trouble}")
