"""The routes that bring each group's rows together, which serve clusters and absorbed effects.

Absorbed effects have no columns. With A the effect that has most levels, Φ an orthonormal basis of A, and B̃ the other
effects B less their fit on A, the hat matrix is H = ΦΦ′ + B̃GB̃′ + QQ′, where G is the inverse of S = B̃′B̃.

The rows come from the package `pieces`, and the package `adjustment` corrects each piece for leverage. Here `route`
adds up the pieces, `own_sums` has each group's own part of the sum over pairs, and `row_pairs` and `cluster_pairs`
describe the groups to the part between them.
"""
