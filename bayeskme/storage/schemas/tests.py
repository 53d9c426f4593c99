"""The stored form of tests."""

from bayeskme.storage.schema import Schema

_TEST = "unbiased scores weights exact design kernel_error views rows seed changes"

SCHEMAS = (
    # Each row's `unit`, and each unit's `stratum`; the options that were given, and the design in
    # words; each row's weight, or null; the rows of the columns that were `given`, or null.
    Schema("Design", "evidence.design:Design", "unit stratum arguments words weights given"),
    # Samples stacked in `rows`, their `sizes`, and their `design`; each row's place among the
    # user's rows, or null.
    Schema("Samples", "hypothesis.reading:Samples", "rows sizes design positions"),
    # Two variables of the same rows, and their `design`.
    Schema("PairedRows", "hypothesis.reading:PairedRows", "x y design"),
    # The class says what its fields hold.
    Schema(
        "Margins",
        "evidence.margins:Margins",
        "names by_name knots buckets table variances widths has_gaps",
    ),
    # For each column's values and gaps, the change in `words`, and its size.
    Schema(
        "Changes",
        "evidence.margins:Changes",
        "words sizes",
        to_fields=lambda changes: {"words": changes.words.astype(str), "sizes": changes.sizes},
    ),
    # Each column's log Bayes factor in each arrangement; the observed one of its values and gaps.
    Schema("ColumnScores", "evidence.columns:ColumnScores", "scores parts"),
    # The `places` of the levels among the margins' features; their `centre` and `whitening`, and
    # the variances of those axes; whitened `landmarks`, and the `loadings`, centre and variances
    # of a Gaussian kernel's directions on them.
    Schema(
        "Whitened",
        "evidence.joint:Whitened",
        "places centre whitening axis_variances landmarks loadings kernel_centre kernel_variances",
    ),
    # Coordinate i is `tables[i]` at the cell of the column `sources[i]`; the first `scores` are
    # normal scores. `loadings` give the residuals; `spread` is the mean and deviation of the log
    # spread, or empty; `pairs` lists the coordinates that are multiplied.
    Schema(
        "Relations",
        "evidence.joint:Relations",
        "sources tables scores loadings spread pairs",
    ),
    # A table's views. The class gives their order.
    Schema("Views", "evidence.views:Views", "ladder margins relations missing whitened extras"),
    # The views of `x` and of `y`, and the numbers of the pairs of them that were `tested`.
    Schema("PairedViews", "evidence.views:PairedViews", "x y tested"),
    # One `view` as a kernel. The other fields are as in "Margins" and "Relations".
    Schema(
        "ScoreKernel",
        "evidence.views:ScoreKernel",
        "columns gaps constants warp view knots buckets sources tables spread",
    ),
    # `unbiased` and `weights`, each kernel's statistic and weight; `scores`, (kernel, arrangement),
    # the observed one first; `exact`; `design`, in words; `kernel_error`; `seed`; `sizes`. Either
    # `views` and log Bayes factors as scores; or given `kernels`, with the `rows` tested or null.
    # `changes`, of each variable's columns, if they were recorded.
    Schema(
        "MMDTest",
        "hypothesis.result:MMDTest",
        f"{_TEST} kernels sizes",
        renamed={"kernels": "given_kernels"},
        is_result=True,
    ),
    # The fields of an MMD test, and the samples' `labels`.
    Schema(
        "KSampleTest",
        "hypothesis.result:KSampleTest",
        f"{_TEST} kernels sizes labels",
        renamed={"kernels": "given_kernels"},
        is_result=True,
    ),
    # The fields of an MMD test, with `kernels_x`, `kernels_y` and `size` for its kernels and sizes.
    Schema(
        "HSICTest",
        "hypothesis.result:HSICTest",
        f"{_TEST} kernels_x kernels_y size",
        renamed={"kernels_x": "given_x", "kernels_y": "given_y"},
        is_result=True,
    ),
    # The `subject` and the `design` in words; the statistic's `scores`, observed first; for each of
    # the `views`, `weights`, `shares` and `view_pvalues`; and what `by_column` and `plot` need.
    Schema(
        "FitTest",
        "goodness.result:FitTest",
        "subject design exact scores views weights shares view_pvalues columns column_scores "
        "changes bars missing",
        is_result=True,
    ),
    Schema("Bars", "goodness.comparisons:Bars", "labels observed expected band"),
    # A test with `given`: its `title`; the names `given`; the statistic's `scores`, observed first;
    # the tested `columns`, of which `width` are X's, with their `column_scores` and `changes`; for
    # each pair of `views`, `weights`, `shares` and `view_pvalues`; the adjustment's `dof`;
    # `missing`; the `design` in words.
    Schema(
        "ConditionalTest",
        "hypothesis.outcome:ConditionalTest",
        "title given scores columns width column_scores changes views weights shares view_pvalues "
        "dof missing design",
        is_result=True,
    ),
)
