"""A formula in lme4's notation, as its outcomes and terms.

`formulae` parses the text. Its tree is only read here, and never evaluated, so no code in a formula
is ever run.
"""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from formulae import expr
from formulae.parser import ParseError, Parser
from formulae.scanner import ScanError, Scanner

from bayeskme.data.sample import Name
from bayeskme.errors import InputError

_FUNCTIONS = {
    **dict.fromkeys(["C", "factor", "as.factor"], "factor"),
    **dict.fromkeys(["bs", "ns", "s"], "spline"),
    **{name: name for name in ("poly", "log", "sqrt")},
    "scale": "",
}
_SPLINE_SIZE, _LARGEST_SIZE, _MOST_TERMS = 6, 50, 64


class Predictor(NamedTuple):
    """A `column`, under one of the functions or none. A spline or a polynomial has a `size`."""

    text: str
    column: Name
    function: str = ""
    size: int = 0


class Product(NamedTuple):
    """A term: the product of some `predictors`, for each level of the `grouping` columns."""

    predictors: tuple[Predictor, ...] = ()
    grouping: tuple[Name, ...] = ()

    @property
    def name(self) -> str:
        own = ":".join(each.text for each in self.predictors)
        return f"{own or 1} | {':'.join(map(str, self.grouping))}" if self.grouping else own

    @property
    def key(self) -> tuple[frozenset[Any], frozenset[Name]]:
        return frozenset(self.predictors), frozenset(self.grouping)


class Formula(NamedTuple):
    """The `outcomes` are empty if the left side is. The fixed `terms` come first."""

    outcomes: list[Name]
    terms: list[Product]

    @classmethod
    def read(cls, text: Any, columns: Sequence[Name]) -> "Formula":
        if not isinstance(text, str):
            raise InputError(
                f"formula is a {type(text).__name__}. Pass text, as in 'y ~ a + (1 | g)'."
            )
        left, right = _sides(text)
        reader = _Reader(columns)
        terms = reader.terms(right)
        if None in terms:
            raise InputError(
                "formula removes the intercept, but an embedding always has a mean. Leave out "
                "the 0 or -1."
            )
        terms = sorted(
            filter(any, terms),
            key=lambda term: (bool(term.grouping), len(term.predictors) * (not term.grouping)),
        )
        if not 0 < len(terms) <= _MOST_TERMS:
            raise InputError(
                f"formula has {len(terms)} terms on its right side. Give it 1 to {_MOST_TERMS}; "
                "with none, use bk.embed."
            )
        used = cls([], terms).predictors
        outcomes = (
            [name for name in columns if name not in used] if left == "." else reader.outcomes(left)
        )
        if both := [name for name in outcomes if name in used]:
            raise InputError(f"formula has {both[0]!r} on both sides. Keep it on one.")
        if left == "." and not outcomes:
            raise InputError("formula has '.', but its right side leaves no column. Pass outcome=.")
        return cls(outcomes, terms)

    @property
    def predictors(self) -> list[Name]:
        """The columns of the right side."""
        own = (
            name
            for term in self.terms
            for name in (*(each.column for each in term.predictors), *term.grouping)
        )
        return list(dict.fromkeys(own))

    @property
    def factors(self) -> set[Name]:
        """The columns that are labels, whatever they hold."""
        marked = {
            each.column
            for term in self.terms
            for each in term.predictors
            if each.function == "factor"
        }
        return marked | {name for term in self.terms for name in term.grouping}

    def term_with(self, column: Name) -> str:
        """The name of the first term that uses a column."""
        return next(
            term.name for term in self.terms if column in self._replace(terms=[term]).predictors
        )


def _sides(text: str) -> tuple[Any, Any]:
    """Each side's tree. The left one may be "." or `None`."""
    try:
        tokens = Scanner(text).scan(add_intercept=False)
        # Slopes are independent of intercepts here, which lme4 writes with two bars.
        pairs = itertools.pairwise([tokens[-1], *tokens])
        tokens = [token for before, token in pairs if not before.kind == token.kind == "PIPE"]
        kinds = [token.kind for token in tokens]
        if "TILDE" not in kinds:
            raise ParseError("it has no ~")
        place = kinds.index("TILDE")
        trees: list[Any] = []
        for side in (tokens[:place], tokens[place + 1 : -1]):
            if not trees and kinds[:place] in ([], ["PERIOD"]):
                trees.append("." if side else None)
                continue
            parser = Parser([*side, tokens[-1]])
            trees.append(parser.parse())
            if not parser.at_end():
                raise ParseError(f"an operator is missing before {parser.peek().lexeme!r}")
    except (ScanError, ParseError, IndexError, RecursionError) as error:
        cause = "a quote is not closed" if isinstance(error, IndexError) else str(error).rstrip(".")
        raise InputError(
            f"formula {text!r} cannot be read: {cause}. Write it as 'y + z ~ a * b + (1 | g)', "
            "with `backticks` around a name that has spaces or other signs."
        ) from error
    return trees[0], trees[1]


class _Reader:
    """Among terms, `None` stands for a removed intercept."""

    def __init__(self, columns: Sequence[Name]) -> None:
        self.columns = {str(name): name for name in columns}

    def outcomes(self, node: Any) -> list[Name]:
        if node is None:
            return []
        if isinstance(node, expr.Binary) and node.operator.kind == "PLUS":
            return list(dict.fromkeys(self.outcomes(node.left) + self.outcomes(node.right)))
        if isinstance(node, expr.Call) and _callee(node) == "cbind":
            return [name for each in node.args for name in self.outcomes(each)]
        return [self.column(node, "the left side")]

    def column(self, node: Any, place: str) -> Name:
        if isinstance(node, expr.Variable) and node.level is None:
            name = node.name.lexeme
        elif isinstance(node, expr.QuotedName):
            name = node.expression.lexeme[1:-1]
        elif isinstance(node, expr.Literal) and isinstance(node.value, str):
            name = node.value
        else:
            raise InputError(
                f"formula: {place} takes only names of columns. Add what you want as a new column "
                "of data."
            )
        if name not in self.columns:
            raise InputError(
                f"formula has {name!r} in {place}, but data has only the columns "
                f"{list(self.columns.values())[:30]}. Put `backticks` around a name with spaces "
                "or other signs."
            )
        return self.columns[name]

    def terms(self, node: Any) -> list[Any]:
        if isinstance(node, expr.Grouping):
            return self.terms(node.expression)
        if isinstance(node, expr.Literal) and node.value in (0, 1):
            return [Product() if node.value else None]
        if isinstance(node, expr.Unary):
            own = self.terms(node.right)
            return own if node.operator.kind == "PLUS" else _without([], own)
        if isinstance(node, expr.Binary):
            return _distinct(self._combined(node))
        if isinstance(node, expr.Call):
            return [Product((self._call(node),))]
        name = self.column(node, "a term")
        return [Product((Predictor(str(name), name),))]

    def _combined(self, node: Any) -> list[Any]:
        operator, left = node.operator.lexeme, self.terms(node.left)
        if (
            operator == "**"
            and isinstance(node.right, expr.Literal)
            and node.right.value in range(1, 7)
        ):
            found = left
            for _ in range(int(node.right.value) - 1):
                found = _distinct(found + _crossed(found, left))
            return found
        right = self.terms(node.right)
        match operator:
            case "+":
                return left + right
            case "-":
                return _without(left, right)
            case ":":
                return _crossed(left, right)
            case "*":
                return left + right + _crossed(left, right)
            case "/":
                whole = Product(
                    tuple(dict.fromkeys(each for term in _plain(left) for each in term.predictors))
                )
                return left + _crossed([whole], right)
            case "|":
                own = _plain(
                    [term for term in left if term is not None] + [Product()] * (None not in left)
                )
                own.sort(key=lambda term: len(term.predictors))
                groupings = [
                    tuple(each.column for each in term.predictors) for term in _plain(right)
                ]
                if all(groupings):
                    return [Product(term.predictors, each) for each in groupings for term in own]
        raise InputError(
            f"formula uses {operator!r} where it has no meaning. Join columns with +, -, :, *, / "
            "or **2, and write a random term as (1 | g)."
        )

    def _call(self, node: Any) -> Predictor:
        name = _callee(node)
        if name not in _FUNCTIONS or not node.args:
            raise InputError(
                f"formula has the term {name}(...), but runs no code, and knows only "
                f"{', '.join(_FUNCTIONS)} of a column. Add what you want as a new column of data."
            )
        column, function = self.column(node.args[0], f"the term {name}(...)"), _FUNCTIONS[name]
        sizes, size = [_size(each) for each in node.args[1:]], 0
        if function in ("spline", "poly"):
            size = sizes.pop(0) if sizes else _SPLINE_SIZE if function == "spline" else 2
        if sizes or (function in ("spline", "poly") and not 0 < size <= _LARGEST_SIZE):
            raise InputError(
                f"formula: the term {name}({column}, ...) has an option that it does not take. A "
                f"spline takes df= and poly takes degree=, from 1 to {_LARGEST_SIZE}."
            )
        return Predictor(f"{name}({column})", column, function, size)


def _callee(node: Any) -> str:
    return node.callee.name.lexeme if isinstance(node.callee, expr.Variable) else "?"


def _size(node: Any) -> int:
    if isinstance(node, expr.Assign) and node.name.name.lexeme in ("df", "k", "degree"):
        node = node.value
    return node.value if isinstance(node, expr.Literal) and isinstance(node.value, int) else 0


def _plain(terms: list[Any]) -> list[Product]:
    if any(term is None or term.grouping for term in terms):
        raise InputError(
            "formula multiplies or nests a random term, or a 0. Write each as (1 | g), in its "
            "own brackets, and join them with +."
        )
    return terms


def _crossed(left: list[Any], right: list[Any]) -> list[Product]:
    if len(left) * len(right) > _MOST_TERMS**2:
        raise InputError(f"formula has over {_MOST_TERMS} terms. Cross fewer columns.")
    pairs = itertools.product(_plain(left), _plain(right))
    return [Product(tuple(dict.fromkeys(a.predictors + b.predictors))) for a, b in pairs]


def _without(terms: list[Any], removed: list[Any]) -> list[Any]:
    keys = {term.key for term in removed if term is not None}
    kept = [term for term in terms if term is None or term.key not in keys]
    return kept + [None] * (Product() in removed)


def _distinct(terms: list[Any]) -> list[Any]:
    found: dict[Any, Any] = {}
    for term in terms:
        found.setdefault(term and term.key, term)
    return list(found.values())
