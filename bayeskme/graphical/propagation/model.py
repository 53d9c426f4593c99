"""Kernel belief propagation: a graph over a table's columns, and what evidence implies on it."""

from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

import pandas as pd

from bayeskme.data.options import as_float, check_count, check_positive
from bayeskme.data.reading import Missing
from bayeskme.data.sample import Name, as_name
from bayeskme.data.tables import as_pandas
from bayeskme.errors import InputError
from bayeskme.graphical.dependence import strongest_tree
from bayeskme.graphical.propagation.filling import positions_of, require_nodes
from bayeskme.graphical.propagation.fitted import FittedBeliefPropagation
from bayeskme.graphical.propagation.messages import Arrow, arrows_of
from bayeskme.graphical.settings import Settings, check_regressions
from bayeskme.graphical.training import TrainingRows, check_rows
from bayeskme.kernels.base import Kernel
from bayeskme.kernels.delta import Delta
from bayeskme.kernels.variable import Variable
from bayeskme.report.progress import progress_bar


@dataclass(frozen=True, eq=False)
class BeliefPropagation(Settings):
    """A Markov network over a table's columns.

    The message from a node s to its neighbour t is E[product of the other messages to s | t].

    Parameters
    ----------
    edges : list of pairs of names, optional
        By default, the tree of strongest dependences is learned.
    kernels : Kernel or dict, optional
        One for every node, or by name for some. Leave-one-out chooses their open bandwidths.
    penalty : float, optional
        One for all the messages. By default, leave-one-out chooses each.
    rank : int, optional
        Each regression's number of features, as in `bk.conditional`.
    damping : float
        Where the unobserved nodes form a loop, the share of its old value that a message keeps.
    tolerance : float
        The sweeps end when no message moves by more than this, in total variation.
    max_iterations : int
        The most sweeps.

    Examples
    --------
    >>> days = pd.DataFrame({"sky": ["sun", "rain"] * 5, "street": ["dry", "wet"] * 5})
    >>> network = bk.graphical.BeliefPropagation().fit(days)
    >>> network.infer({"street": "wet"})["sky"].expect().idxmax()
    'sky=rain'
    """

    edges: Any = None
    _: KW_ONLY
    kernels: Kernel | Mapping[Name, Kernel] | None = None
    penalty: float | None = None
    rank: int | None = None
    damping: float = 0.5
    tolerance: float = 1e-6
    max_iterations: int = 200

    def __post_init__(self) -> None:
        if self.edges is not None:
            object.__setattr__(self, "edges", _read_edges(self.edges))
        check_regressions(self.penalty, self.rank)
        if not 0 <= as_float(self.damping) < 1:
            raise InputError(f"damping is {self.damping!r}. Pass a number from 0 to below 1.")
        check_positive(self.tolerance, "tolerance")
        check_count(self.max_iterations, "max_iterations")

    def fit(
        self, frame: Any, *, missing: Missing = "raise", progress: bool | None = None
    ) -> FittedBeliefPropagation:
        """Learn the messages' regressions. Columns that no edge names are left out.

        Parameters
        ----------
        frame : data frame
            One column for each node.
        missing : {"raise", "keep"}
            Whether a gap is an error, or a value of its own. `impute` never fills with a gap.
        progress : bool, optional
            Whether to show a bar.

        Returns
        -------
        FittedBeliefPropagation

        Examples
        --------
        >>> days = pd.DataFrame({"sky": ["sun", "rain"] * 5, "street": ["dry", "wet"] * 5})
        >>> network = bk.graphical.BeliefPropagation().fit(days)
        >>> network.edges
        (('sky', 'street'),)
        """
        nodes = self._read(as_pandas(frame, "frame"), missing)
        features = {name: node.features() for name, node in nodes.items()}
        edges = self.edges or strongest_tree(features)
        smoothers = []
        with progress_bar(2 * len(edges), "messages", progress) as bar:
            for own, other in arrows_of(edges):
                smoothers.append(nodes[own].smoother(features[other], self.penalty))
                bar.update()
        kernels = {name: node.kernel for name, node in nodes.items()}
        options = float(self.damping), float(self.tolerance), int(self.max_iterations)
        return FittedBeliefPropagation(edges, kernels, tuple(smoothers), *options)

    def _read(self, frame: pd.DataFrame, missing: Missing) -> dict[Name, TrainingRows]:
        named = frame.columns if self.edges is None else [n for edge in self.edges for n in edge]
        positions = positions_of(frame, dict.fromkeys(map(as_name, named)), "frame")
        if len(positions) < 2:
            raise InputError(f"frame has {len(positions)} column(s). A graph needs at least two.")
        given = self.kernels
        kernels = given if isinstance(given, Mapping) else dict.fromkeys(positions, given)
        require_nodes(kernels, positions, "kernels")
        check_rows(len(frame), "frame", self.rank)
        nodes = {}
        for name in sorted(positions, key=positions.__getitem__):
            column = frame.iloc[:, positions[name]]
            variable = Variable(column, kernels.get(name), "frame", f"kernels[{name!r}]", missing)
            rows = variable.read()
            if variable.kernel is None and not rows.varies.any():
                variable = variable._replace(kernel=Delta())  # It has no spread for a bandwidth.
            nodes[name] = TrainingRows.of(variable, rows, self.rank)
        return nodes


def _read_edges(edges: Any) -> tuple[Arrow, ...]:
    remedy = "Pass pairs of column names, as in [('a', 'b'), ('b', 'c')], or None to learn a tree."
    if not isinstance(edges, Iterable) or isinstance(edges, str | pd.DataFrame):
        raise InputError(f"edges is a {type(edges).__name__}. {remedy}")
    distinct: dict[frozenset[Name], Arrow] = {}
    for edge in edges:
        is_listed = isinstance(edge, Iterable) and not isinstance(edge, str)
        ends = [as_name(name) for name in edge] if is_listed else []
        if len(ends) != 2 or ends[0] == ends[1]:
            raise InputError(f"edges holds {edge!r}, which is not two different nodes. {remedy}")
        distinct.setdefault(frozenset(ends), (ends[0], ends[1]))
    if not distinct:
        raise InputError(f"edges is empty. {remedy}")
    return tuple(distinct.values())
