"""The data with no model: summaries, balance tables, correlations and scatters.

A *group* is the rows that have one level of the column `by`. With weights, a row occurs f times and has the weight w,
so that n = Σ f, the mean is Σ f w x / Σ f w, and the *squares* are Σ f w (x − mean)².

    moments        the count, mean, squares and range of some numbers, which merge across blocks
    description    `describe`: what each column of a data set holds, as it was read
    column_tally   what `describe` has learnt of one column in one group
    variables      the columns and expressions that the user names, as a formula that reads them
    descriptives   means by group, and the differences between groups under any variance
    correlations   Pearson's correlations, each from the rows that have both columns
    exploration    what a scatter plot and a histogram show
    paths          what a line plot over time shows
"""
