"""Whether a target holds classes or amounts."""

import numpy as np

from bayeskme.data.sample import Sample

_MOST_CLASSES = 20


def holds_classes(target: Sample) -> bool:
    """Whole numbers are classes if they are few, and repeat: prices and counts are whole too."""
    if len(target.columns) > 1:
        return False
    distinct = np.unique(target.values[~np.isnan(target.values)])
    is_few = len(distinct) <= min(_MOST_CLASSES, len(target) / 2)
    is_coded = target.columns[0].kind == "number" and is_few and not (distinct % 1).any()
    return is_coded or not target.columns[0].is_numeric
