"""This package is the route that brings each group's rows together, which serves clusters and absorbed effects.

The rows come from `pieces`, which has the notation, and `adjustment` corrects each piece for leverage. Here the pieces
are added up. The variance needs one pass. Its degrees of freedom need a sum over all pairs of groups of the squares of

    Γ_gh = C′P_g′(I − H)_gh P_h C,

for the adjusted loadings P and the k × q contrasts C. That sum has a *diagonal* part, g = h, which each piece gives by
itself, together with a bound on the rest. The part *between* groups joins different pieces. For g ≠ h, Γ_gh is
−C′P_g′H_gh P_h C, and H is a product of features. So each piece hands over the features of its groups, and
`pair_sums` adds up their products. Only the *heavy* groups do, which hold enough of a contrast's variance to count.

    route              decides what is asked in which pass, and what would take too long
    adjusted_pieces    runs a task on every adjusted piece, and keeps the pieces if they are few
    totals             the meat, and the other sums of the first pass
    questions          a sum over pairs as a question, each piece's reply to it, and the bounds that those give
    diagonal_sums      the diagonal part, and the bound on the part between groups
    row_pairs          the part between single rows
    cluster_features   what one piece hands over about its clusters
    cluster_points     all clusters' features, as the points that `pair_sums` takes
    cluster_pairs      the part between clusters: which points each test needs
    influence          the cluster jackknife of scores that are not those of least squares
"""
