"""This package opens the data: it goes from formulas and options to a table of the columns that they use.

Its files are:

    sampling     the options that have a say in which rows are used
    formulas     which columns some formulas ask of the data, and in which role
    derivation   opens those columns, and derives lags, bands and computed weights from them
    subsets      splits an opened table into groups, for a fit to each
"""

from leastwise.design.inputs.derivation import Derivation, Opened, band_of, distinct, open_inputs
from leastwise.design.inputs.formulas import bands_of, compared_of, numbers_of, open_formulas, request_for, shifts_of
from leastwise.design.inputs.sampling import Sampling, parse_condition, study_of

__all__ = [
    "Derivation",
    "Opened",
    "Sampling",
    "band_of",
    "bands_of",
    "compared_of",
    "distinct",
    "numbers_of",
    "open_formulas",
    "open_inputs",
    "parse_condition",
    "request_for",
    "shifts_of",
    "study_of",
]
