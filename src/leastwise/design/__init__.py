"""A formula and a table become a sample: blocks of design columns, made afresh on each pass.

A *span* is a run of the table's rows, and a *block* is the design's columns for those of them that are selected. A
*pass* visits every block once. A factor's *labels* are all the values that its column can hold, a row's *code* is its
position among them (−1 if it is missing), and its *levels* are the labels that occur in the sample. n counts the rows.

    inputs/        opens the columns that formulas use, and derives lags, bands and computed weights from them
    expressions/   computes an expression such as log(x) or g == 'a', row by row
    calendar/      turns times into whole numbers of periods
    time/          makes the columns that go by the period: lags, and the cells of an event study
    selection      the one rule that picks the rows, and the count of those that it drops
    design         which columns a formula makes, by R's rule (Chambers and Hastie 1992)
    first_pass     learns what the design needs of the data: levels, means, spreads and knots
    groupings      learns the levels of absorbed effects, and drops singletons (Correia 2015)
    block          a block's columns and weights
    builder        makes a block from a span
    slots          stores a factor's dummies as one column of codes
    sample         runs reductions over the blocks, and derives samples with other columns or weights
    problem        plans all of this for a formula, and holds what an estimator is given
    fingerprint    detects data that was changed in place after a fit
    outcome_cuts   detects a where= that cuts the sample on the outcome
"""
