"""The stored form of rows and their columns."""

from bayeskme.storage.schema import Schema

SCHEMAS = (
    # `name`; `kind`; `labels`; `zone`. Dates are seconds since 1970 in UTC, and durations are
    # seconds. `missing`: "keep" if it may have gaps, which are NaN among numbers and the code −2⁵³
    # among labels. `bits`: the significant bits that its numbers arrived with. `step`: the least
    # positive number of their type, or zero for float64. `order`: an ordered column's categories.
    Schema("Column", "data.sample:Column", "name kind labels zone missing bits step order"),
    # `values`, a float64 matrix; `columns`; `layout`: vector, matrix or frame.
    Schema("Sample", "data.sample:Sample", "values columns layout"),
)
