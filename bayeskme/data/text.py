"""Whether a piece of text is really a number, a date, or a mark for a gap."""

import re
import unicodedata
from functools import lru_cache

import pandas as pd

_GAP_MARKERS = frozenset(
    ["", "-", "--", "–", "—", ".", "?", "na", "n/a", "n.a.", "nan", "null", "#n/a", "\\n"]
)
_BEFORE_A_NUMBER = "'=\"(<>~+-−– "
_AFTER_A_NUMBER = '-)"%‰ '
_BETWEEN_DIGITS = str.maketrans("", "", ".,'’_ \t")
_CURRENCY_CODES = ("USD", "EUR", "GBP", "CHF")
# A letter right after a digit is more often part of a code, as in "4B", than a unit.
_UNIT = re.compile(r"(°[CF]?|[kmcμ]?[gmls]|[kKM]|(?<!\.)\s[A-Za-z]{1,4})$")
_RANGE = re.compile(
    r"^[<>≤≥]=?\D{0,3}\d"  # <=50K
    r"|\d\s?[a-z%]?\s?\+(?!\d)"  # 3+
    r"|\d\s?[a-z%]?\s?(-|–|to)\s?[$€£]?\d"  # 5-10
    r"|^[(\[].*\d,\s.*[)\]]$"  # (0, 5]
    r"|(?<![a-z])(more|less|fewer|over|under|above|below|plus|older|up to|at least)(?![a-z])",
    re.IGNORECASE,
)
_EAST_ASIAN_DATE = str.maketrans("年月日", "   ")
_DECIMAL = re.compile(r"-?\d+[.,]\d+")
_FIELD = re.compile(r"\d+|[^\W\d]{3,}")


def is_gap_marker(text: str) -> bool:
    return text.strip().casefold() in _GAP_MARKERS


def is_range(text: str) -> bool:
    """Whether it names many numbers at once, as "<=50K", "3+", "5-10" and "2 or more" do."""
    return bool(_RANGE.search(text)) and pd.isna(pd.to_numeric(text, errors="coerce"))


@lru_cache(maxsize=4096)
def is_number(text: str) -> bool:
    """Whether pandas reads a number, once signs, separators, currency and unit are taken off."""
    text = unicodedata.normalize("NFKC", text)
    text = "".join(letter for letter in text if unicodedata.category(letter) != "Sc")
    text = text.lstrip(_BEFORE_A_NUMBER).rstrip(_AFTER_A_NUMBER)
    for code in _CURRENCY_CODES:
        text = text.removeprefix(code).removesuffix(code)
    digits = _UNIT.sub("", text).translate(_BETWEEN_DIGITS)
    has_digit = any(letter.isdigit() for letter in digits)
    return has_digit and bool(pd.notna(pd.to_numeric(digits, errors="coerce")))


@lru_cache(maxsize=4096)
def is_date(text: str) -> bool:
    """Whether pandas reads a date or a time, from text that says enough to be one.

    Its parser also accepts ranges and codes, such as "10-19", "1990-1994" and "2020Q1".
    """
    text = text.translate(_EAST_ASIAN_DATE).strip()
    fields = _FIELD.findall(text)
    numbers = [field for field in fields if field.isdigit()]
    if len(fields) < 2 or not numbers or _DECIMAL.fullmatch(text):
        return False
    if len(fields) == len(numbers) == 2 and ":" not in text:
        shorter, longer = sorted(map(len, numbers))
        is_year_and_month = shorter <= 2 and longer == 4 and not any(map(str.isalpha, text))
        if not is_year_and_month:
            return False
    try:
        return pd.Timestamp(text) is not pd.NaT
    except (ValueError, OverflowError):
        return False
