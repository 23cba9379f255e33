"""Absorbed effects: a step between the design and the solver that takes them out of each block as it goes by.

By the theorem of Frisch, Waugh and Lovell, the slopes of a regression with a dummy for each level are those of the
columns less their fit on the dummies. Those dummies are never formed (Abowd, Creecy and Kramarz 2002; Gaure 2013).
The plain version is least squares on the columns that `dummies_of` builds, in tests/support/leverage_definition.py.

    A   the columns of the effect with most levels: an intercept for each level, and any slopes
    Φ   an orthonormal basis of A, level by level
    B   the columns of all the other effects
    B̃   B less its fit on A, which is (I − ΦΦ′) B
    S   B̃′B̃, the matrix of the equations that are left once A is eliminated

A *part* is one intercept or one slope of an effect. A *run* is the rows of one level of A. The *border* is B's first
columns, those of its small effects, which are solved for directly.

`arrangement` lays out the columns, and `sorting` brings each run's rows together. `structure` holds what the levels
alone decide, and `absorber` what also depends on the weights. `level_sums` is the pass over the data. `equations`
solves S, by `direct` factors and by `gradients`, and `rank` counts its independent columns.
"""
