"""The routes that bring each group's rows together, which serve clusters and absorbed effects.

Absorbed effects have no columns. With A the effect that has most levels, Φ an orthonormal basis of A, and B̃ the other
effects B less their fit on A, the hat matrix is H = ΦΦ′ + B̃GB̃′ + QQ′, where G is the inverse of S = B̃′B̃.

The rows come in `pieces` that hold whole groups: from `sorted_rows`, or as a few rows that stand in for a cluster's
`cross_products`. `effects_hat` has the effects' part of H, and `own_blocks` multiplies by each cluster's block of it.
`powers` and `adjusted` correct a piece for leverage, `features` describes its groups to the sum over pairs, and `route`
adds up the pieces. Where G is too large to be known, `stand_in` checks and corrects the diagonal that takes its place.
"""
