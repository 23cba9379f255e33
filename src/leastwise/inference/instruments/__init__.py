"""Tests of the instruments of a two-stage fit.

A block of the fit's `Stages` has the columns [Q_z Q_x e]: an orthonormal basis of all the instruments, with the
exogenous regressors first; one of the k regressors; and the residual. Every test is a regression among these columns.
An *outcome* here is a vector of k + 1 weights on [Q_x e], and m is the number of excluded instruments.

`first_stages` regresses on the instruments, to judge their strength (Staiger and Stock 1997, Sanderson and Windmeijer
2016) and to find the reduced form. `anderson_rubin` inverts the test of Anderson and Rubin (1949). `assessment` adds
the tests of Wu and Hausman, Sargan (1958) and Hansen (1982), and says what they all show.
"""
