"""This package turns times into whole numbers of periods, for lags, event studies and the variances of series alike.

A *time* is a plain number, or a date in days since 1970. It is first counted in *ticks*: numbers, seconds, days,
weekdays or months. A *step* is so many ticks, and a *calendar* is a step with the tick at which a period begins. Then

    period = floor((tick − origin) / length of the step),

so that the period before is always one less. design/time/steps.py judges which calendar a table follows.

    periods    steps, ticks and calendars
    clock      reads one column of numbers, dates or text such as 1990q1 by a calendar
    openings   where each unit's own periods open, which places a date of treatment among them
"""
