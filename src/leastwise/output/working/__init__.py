"""The working of a regression, laid out as a textbook lays it out.

`notation` writes a formula once for text, HTML and LaTeX, and `symbols` chooses those that suit a fit. `estimation` has
the steps from the data to R², and `uncertainty` those from there to the interval. `steps` joins and writes them.
"""
