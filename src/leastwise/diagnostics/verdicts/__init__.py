"""The judgements that follow from the statistics, and their words. The thresholds are set out in docs/methods.md.

checks              runs every check, and writes the headline
examination         the evidence that several checks share, and their titles
wording             the shared thresholds and phrases
linearity           a curve in the mean
error_distribution  unequal variances, non-normal errors and heavy tails
influential_rows    outliers, and rows on which much rests
dependence          correlation over time, unit roots and shared trends
overlap             collinear regressors
exogeneity          what cannot be tested, and the tests of instruments
"""
