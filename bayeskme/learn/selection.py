"""Greedy search for the columns on which a target depends most."""

from typing import NamedTuple, Protocol

import numpy as np

from bayeskme.report.progress import Advance


class Scorer(Protocol):
    """Scores a set of columns from the sum of one array for each, so a change costs one sum."""

    @property
    def varies(self) -> np.ndarray:
        """Which columns are not constant."""

    def part(self, column: int) -> np.ndarray:
        """A new array, of one shape for all columns."""

    def score(self, total: np.ndarray, size: int) -> tuple[float, float]:
        """HSIC, then a value that settles ties at zero. It may overwrite `total`."""


class Search(NamedTuple):
    """`step` is the share of the kept columns that a round adds or drops, and at least one column.

    Both directions return every column, best first. Constant ones come last: dropping one changes
    nothing, so it would outlast the noise, whose loss raises the score.
    """

    scorer: Scorer
    step: float
    advance: Advance

    def backward(self, count: int) -> list[int]:
        kept, dropped = self._candidates()
        total, work = self._total(kept), len(kept) - count
        while len(kept) > count:
            needed_least = self._best_first(kept, total, -1, len(kept) - 1)
            leaving = needed_least[: _stride(self.step, len(kept), len(kept) - count)]
            kept, dropped = sorted(needed_least[len(leaving) :]), leaving[::-1] + dropped
            total -= self._total(leaving)
            self.advance(len(leaving) / work)
        return kept + dropped

    def forward(self, count: int) -> list[int]:
        waiting, constant = self._candidates()
        kept: list[int] = []
        total, count = self._total(kept), min(count, len(waiting))
        while len(kept) < count:
            waiting = self._best_first(waiting, total, 1, len(kept) + 1)
            joining = waiting[: _stride(self.step, len(kept), count - len(kept))]
            kept, waiting = kept + joining, waiting[len(joining) :]
            total += self._total(joining)
            self.advance(len(joining) / count)
        return kept + waiting + constant

    def value(self, columns: list[int]) -> float:
        size = max(1, int(self.scorer.varies[columns].sum()))
        return self.scorer.score(self._total(columns), size)[0]

    def _candidates(self) -> tuple[list[int], list[int]]:
        varies = self.scorer.varies
        return np.flatnonzero(varies).tolist(), np.flatnonzero(~varies).tolist()

    def _total(self, columns: list[int]) -> np.ndarray:
        total = np.zeros_like(self.scorer.part(0))
        for j in columns:
            total += self.scorer.part(j)
        return total

    def _best_first(self, columns: list[int], total: np.ndarray, sign: int, size: int) -> list[int]:
        """The columns, by the score once each is added to `total` or taken from it."""

        def changed(j: int) -> tuple[float, float]:
            part = self.scorer.part(j)
            part *= sign
            part += total
            return self.scorer.score(part, size)

        return sorted(columns, key=changed, reverse=True)


def sets_scored(direction: str, width: int, count: int, step: float) -> int:
    """How many sets a search will score, to keep `count` of `width` columns that vary."""
    kept, goal, scored = width if direction == "backward" else 0, min(count, width), 0
    while kept != goal:
        scored += kept if kept > goal else width - kept
        kept += int(np.sign(goal - kept)) * _stride(step, kept, abs(goal - kept))
    return scored


def _stride(step: float, kept: int, most: int) -> int:
    return min(most, max(1, int(step * kept)))
