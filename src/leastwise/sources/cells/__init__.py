"""The reading of cells as numbers, dates and levels, by one set of rules for every source.

A column is read in three steps. Its `Profile` sees all of its rows. `decide` turns each profile into a
`ColumnConversion`, or refuses what could be misread. That then converts any run of rows, here or on another machine.

A *spelling* is one way in which text writes values, such as with a decimal comma or with the day first. A *mark* is a
decimal point or comma, and a *marker* is text that means missing. A column's *keys* are its distinct cells, its
*labels* are its levels in order, and a *code* is a position among the labels, or -1 for missing.

    spellings        the patterns of numbers, truth values and dates, and their parsing
    periods          calendar periods as text spells them
    zones            the time zone of times that give only their offsets from UTC
    tally            how many of a column's values each spelling reads
    levels           a column's distinct values, and each row's position among them
    coding           the order of the labels, and the map from cells to codes
    profile          what is known of a column from the rows that have been seen
    decisions/       the choice of how each column is read
    columns          the conversion of rows by those choices
    arrow_types      Arrow's types as those of Polars
    pandas_periods   pandas' periods as the moments at which they begin
"""
