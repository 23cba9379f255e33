"""This package makes the columns that go by the period: lags and leads, and the cells of an event study.

A *unit* is one member of a panel, such as a firm, and a table with no panel is one unit. A *shift* of k gives each row
the value that its unit had k periods before, so a lead is a negative shift. The *reach* is the largest |k|. In an event
study (Sun and Abraham 2021), a *cohort* is the units that are first treated in one period, a *pair* is a cohort in a
period, and its *event time* is that period less the cohort's first treated one.

    steps          judges which calendar the times follow
    lags           surveys the order of the rows, and chooses how to shift them
    lag_columns    how both ways of shifting read and add columns
    ordered_lags   shifts span by span, where each unit's rows come together and in order
    matched_lags   shifts in memory, for rows in any order
    repeats        units that have two rows in one period
    cohorts        places each time in a period, and each unit in a cohort
    panel_survey   finds the pairs that occur, and any trends of the cohorts' own
    pairs          gives each cohort and each pair its part in the study
    events         makes the columns of terms and cells
"""
