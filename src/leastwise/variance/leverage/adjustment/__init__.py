"""This package corrects one piece for leverage: it multiplies each group's part of a vector by (I − H_gg)^−power.

`pieces` has the notation. H_gg is group g's *diagonal block* of the hat matrix. Vectors stand as (vector, row), with
all of a piece's groups side by side. The residuals are adjusted for the variance, and the loadings L for its degrees of
freedom, which need the adjusted loadings P_g = (I − H_gg)^−power L_g.

Where H_gg has an eigenvalue of 1, the residuals are 0 in that direction whatever the errors are, and the power is that
of the pseudo-inverse. A vector's part in such directions of *leverage one* is *lost*, and the rest of it is *seen*.

Where a diagonal stands in for G, the part of a group's squared loadings whose leverage rests on it is in *doubt*.

    adjusted          a piece after its correction, whether its groups are rows or clusters
    powers            chooses a method for each cluster, and falls back on slower ones
    nested_part       the power in closed form, for clusters that have next to no leverage but a nested effect's
    costs             says where the dense block is quicker than Lanczos's method
    dense_powers      powers of dense blocks, by the binomial series or by eigenvectors
    lanczos           Lanczos's method in NumPy, which needs only products with the blocks
    diagonal_blocks   the blocks H_gg: their products with vectors, and the blocks themselves
    row_leverages     the diagonal of H
    sparse_effects    the effects' part of those products in SciPy, the twin of the C kernel
    stand_in          exact solves for the groups in which the stand-in for G matters
"""
