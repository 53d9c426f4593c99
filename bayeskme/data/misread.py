"""Signs in a column's cells that they were read from their file in the wrong way."""

import html
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from bayeskme.data import text
from bayeskme.data.cells import Cells
from bayeskme.data.census import Census
from bayeskme.data.headers import TITLE_REMEDY
from bayeskme.data.sample import Kind, Name, Sample, object_array
from bayeskme.errors import InputError, warn

_MARKUP = re.compile(r"</?[A-Za-z][^<>]*>|\x1b\[[\d;]*m|_x000[9AD]_")
_WRAPPED = re.compile(r"""^([*_`'"]+)(.+)\1$""")
_FEWEST_TO_JUDGE = 5
_MOST_PARSED = 64
_MOST_EXACT_LEVELS = 20


def check_text(census: Census, expected: Kind | None, argument: str) -> None:
    """Refuse numbers or dates that arrived as text. `expected` is the kind, if it is known."""
    texts = [entry for entry in census.entries.values() if isinstance(entry.label, str | bytes)]
    if not texts:
        return
    name, spellings = census.name, object_array(str(label).strip() for label in census.labels)
    # Sorted, so that the few that are parsed do not depend on the order of the rows.
    values = [i for i in np.argsort(spellings) if not text.is_gap_marker(spellings[i])]

    def mostly(is_match: Callable[[str], bool]) -> bool:
        return _mostly(is_match, spellings[values], census.counts[values])

    mark = f"If they are categories, mark them: frame[{name!r}].astype('category')."
    if expected in ("date", "duration") or (expected is None and mostly(text.is_date)):
        raise InputError(
            f"{argument}: column {name!r} holds dates or times as text, such as "
            f"{texts[0].label!r} in {texts[0].place}. Convert it with pandas.to_datetime(column, "
            f"format=...) or pandas.to_timedelta, so that day and month are not guessed. {mark}"
        )
    if expected == "number" or (
        mostly(text.is_number) and not _are_levels(spellings[values], census.counts[values])
    ):
        culprit = next((entry for entry in texts if not _is_plain_number(entry.label)), texts[0])
        raise InputError(
            f"{argument}: column {name!r} holds numbers as text; see {culprit.label!r} in "
            f"{culprit.place}. {_number_remedy(str(culprit.label), name)} {mark}"
        )


def _are_levels(texts: np.ndarray, counts: np.ndarray) -> bool:
    """Whether the texts are the steps of a scale: some ranges, and a few numbers between them.

    Measurements with a limit of detection, such as "<0.1", have many numbers that seldom repeat.
    """
    is_exact = np.array([not text.is_range(each) for each in texts])
    exact = texts[is_exact]
    if is_exact.all() or len(exact) > _MOST_EXACT_LEVELS:
        return False
    are_counts = all(each.isdecimal() and int(each) <= _MOST_EXACT_LEVELS for each in exact)
    return are_counts or counts[is_exact].sum() >= 2 * len(exact)


def _mostly(is_match: Callable[[str], bool], texts: np.ndarray, counts: np.ndarray) -> bool:
    """Whether half of the distinct texts match, or half of the cells, judged by a few of each."""
    if not any(letter.isdigit() for each in texts for letter in each):
        return False
    for weights in (np.ones(len(texts)), counts):
        cumulative = np.cumsum(weights)
        marks = (np.arange(_MOST_PARSED) + 0.5) / _MOST_PARSED * cumulative[-1]
        picked, times = np.unique(np.searchsorted(cumulative, marks), return_counts=True)
        if times @ [is_match(str(each)) for each in texts[picked]] >= _MOST_PARSED / 2:
            return True
    return False


def _is_plain_number(cell: Any) -> bool:
    try:
        return bool(np.isfinite(float(cell)))
    except (TypeError, ValueError):
        return False


def _number_remedy(cell: str, name: Name) -> str:
    if cell.strip() == str(name).strip():
        return "The header is repeated among the data: drop that row, then use pandas.to_numeric."
    if text.is_gap_marker(cell):
        return f"If it marks a gap, read the file with na_values=[{cell!r}]."
    if text.is_number(cell.strip()):
        return (
            "Read the file with decimal= or thousands=, or strip any unit and convert the column "
            "with pandas.to_numeric."
        )
    return (
        "Correct or drop that row, then convert the column with pandas.to_numeric. If the row is "
        f"a header, the first line of the file was not. {TITLE_REMEDY}"
    )


def warn_of_doubtful_text(census: Census, argument: str) -> None:
    """Warn of a column of identifiers, and of a category that looks like a gap."""
    name, entries = census.name, census.entries.values()
    are_unique_texts = all(isinstance(each.label, str) and each.cells == 1 for each in entries)
    if census.cells >= _FEWEST_TO_JUDGE and are_unique_texts:
        warn(
            f"{argument}: column {name!r} looks like an identifier: it is text, and every value "
            "is different. It makes all rows less alike; drop it, or move it to the index."
        )
    markers = [x for x in census.labels if isinstance(x, str) and text.is_gap_marker(x)]
    if markers:
        warn(
            f"{argument}: column {name!r} has the category {markers[0]!r}, which may mark a gap. "
            f"If so, read the file with na_values={markers}; if not, use .astype('category')."
        )


def warn_of_near_twins(labels: Iterable[Any], name: Name, argument: str) -> None:
    spellings = defaultdict(list)
    for label in labels:
        if isinstance(label, str):
            spellings[_bare_spelling(label)].append(label)
    twins = [sorted(group) for group in spellings.values() if len(group) > 1]
    if twins:
        warn(
            f"{argument}: column {name!r} has categories that differ only in letter case, spaces, "
            f"encoding or markup, and count as different: {', '.join(map(str, twins[:5]))}. To "
            "merge them, use column.str.strip().str.lower() or column.replace."
        )


def _bare_spelling(label: str) -> str:
    """Signs that can carry meaning stay, as in 'A+', 'A*' and '<5'."""
    bare = _MARKUP.sub("", unicodedata.normalize("NFKC", html.unescape(label))).casefold()
    visible = "".join(letter for letter in bare if unicodedata.category(letter)[0] not in "CZ")
    return _WRAPPED.sub(r"\2", visible).removesuffix(".") or label.strip()


def warn_of_added_rows(sample: Sample, argument: str) -> None:
    """Warn of the rows that a spreadsheet adds to its data: totals, and empty ones."""
    if len(sample) < _FEWEST_TO_JUDGE:
        return
    numbers = sample.values[:, [column.kind == "number" for column in sample.columns]]
    above, last = np.nan_to_num(numbers[:-1]), numbers[-1]
    with np.errstate(over="ignore", invalid="ignore"):
        is_total = np.isclose(last, above.sum(axis=0), rtol=1e-9, atol=0)
    # Among small counts, or in a centred column, a cell may equal the sum of the rest by chance.
    is_total &= (above >= 0).all(axis=0) & ((above > 0).sum(axis=0) >= _FEWEST_TO_JUDGE - 1)
    if is_total.any() and 2 * is_total.sum() >= len(is_total):
        warn(
            f"{argument}: the last row holds the sums of the rows above it, and is used as data. "
            "If it is a line of totals, drop it, as with frame.iloc[:-1]."
        )
    if any(column.kind == "category" for column in sample.columns) and len(sample.columns) > 2:
        gaps = sample.gaps
        is_empty = gaps.all(axis=1)
        if is_empty.any() and not is_empty.all() and not gaps[~is_empty].any():
            warn(
                f"{argument}: row {np.argmax(is_empty)} is wholly empty, and is kept as data, "
                "though no other kind of gap occurs. If such rows only space out the file, use "
                "frame.dropna(how='all')."
            )


def warn_of_packed_dates(cells: Cells, argument: str) -> None:
    """20240131 and 20240201 are a day apart, but 70 as numbers."""
    name, values = cells.name, cells.values
    is_named_integers = isinstance(name, str) and values.dtype.kind in "iu"
    if not is_named_integers or len(values) < _FEWEST_TO_JUDGE or not 18e6 < values[0] < 22e6:
        return
    year, month, day = values // 10_000, values // 100 % 100, values % 100
    is_date = (
        (year >= 1800) & (year < 2200) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)
    )
    spans_months = np.ptp(values // 100) > 0
    if is_date.all() and spans_months:
        warn(
            f"{argument}: column {name!r} looks like dates written as numbers, such as "
            f"{values[0]:.0f}, which jump at each new month. If so, convert it with "
            "pandas.to_datetime(column, format='%Y%m%d'); if not, use .astype(float)."
        )


def refuse_running_numbers(sample: Sample, argument: str, harm: str, option: str = "") -> None:
    """Refuse a column of row numbers, running identifiers or time stamps.

    `harm` says what it would do, and `option` names the argument that takes times, if any.
    """
    if len(sample) < 4 * _FEWEST_TO_JUDGE or (len(sample.columns) == 1 and not option):
        return
    for column, values in zip(sample.columns, sample.values.T, strict=True):
        if column.kind == "date" and option:
            runs_on = np.ptp(values) > 0 and (np.diff(values) >= 0).all()
        else:
            is_whole = column.kind == "number" and values[0] % 1 == 0 and not (values % 1).any()
            runs_on = is_whole and (
                (np.diff(values) > 0).all() or (np.diff(np.sort(values)) == 1).all()
            )
        if runs_on:
            remedy = f", or pass it as {option}= if it tells the time" * bool(option)
            raise InputError(
                f"{argument}: column {column.name!r} only runs on from row to row, as a row "
                f"number, an identifier or a time stamp does, so {harm}. Drop it{remedy}."
            )
