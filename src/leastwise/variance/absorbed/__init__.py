"""Corrections for leverage where effects are absorbed, and so have no columns.

The hat matrix is H = ΦΦ′ + B̃S⁺B̃′ + QQ′. Φ is an orthonormal basis of A, the effect with most levels, B̃ is the other
effects less their fit on A, and S = B̃′B̃. A group is a cluster, or a row where there are no clusters.

`adjuster` applies a power of I − H_gg within each group, and `sweep` sums the results. H is held in one of two ways:
as dense features (`tiers`), where S⁺ is known and they are not too wide, and else as sparse factors (`hat_factors`).
The exact degrees of freedom come from `tier_sums` or from `satterthwaite` accordingly.
"""
