"""The search for rows that sum up other rows, such as totals, subtotals and means.

Such rows show near one end of a table, or else by their name. So every source first hands over its *ends*, which are
its first and last rows and the few between them that are *named*, in that their text holds a word for "total". Only if
those give cause is the whole table read and searched.

A *label* is a cell that reads like the name of a statistic. It is *plain* if it names a total or a mean, and so is
unlikely to be anything else. A row that has a label and holds the sums or means of other rows is *certain*, and one
that has only the label or only the numbers is *suspect*. Agreement between numbers is weighed by the *chance* that it
would come about by accident.

    columns     which columns are examined, and their cells as numbers
    labels      the text that marks a row as a summary
    ends        the picking of a table's ends
    near_sums   a quick test for rows that are close to the sum of others
    screen      whether the ends give cause to search the table
    digest      the table, reduced to its ends, its labelled rows and the sums of the rest
    chances     how easily a row would match sums or means by accident
    findings    which rows are certain, and which suspect
    search      the rows to skip, with a note or a refusal
"""

from leastwise.sources.totals.columns import examined_columns
from leastwise.sources.totals.ends import ends_of
from leastwise.sources.totals.screen import gives_cause
from leastwise.sources.totals.search import rows_to_skip

__all__ = ["ends_of", "examined_columns", "gives_cause", "rows_to_skip"]
