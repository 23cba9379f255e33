"""This package cuts a fit into *pieces*: the rows of some whole groups, few enough to stay in the processor's cache.

A piece holds all that its groups' blocks H_gg of the hat matrix are made from, so each can be corrected by itself.
Its arrays have a column for each row, so Q is held as Q′. The notation here also serves `adjustment` and `groups`:

    Q    the orthonormal basis of the k weighted regressors, once any effects are taken out of them
    W    the diagonal matrix of sampling weights
    L    the loadings: Q, or W^½ Q under sampling weights. Here the letter A is kept for an effect.
    A    the absorbed effect with most levels. Its *ranks* are the columns of one level: an intercept and any slopes.
    Φ    an orthonormal basis of A. Each column is 0 outside one level.
    B    the columns of all other effects, and B̃ = B − ΦΦ′B is what A leaves of them
    G    the inverse of S = B̃′B̃
    Π    the projection on all effects, ΦΦ′ + B̃GB̃′
    V    G B̃′WB̃ G, which only sampling weights need

The hat matrix is H = Π + QQ′. Under sampling weights the errors have equal variances before they are weighted, and H
stands for what makes I − H the covariance of the unweighted residuals (Pustejovsky and Tipton 2018). With N = Π + QQ′,

    H = W^(−½) N W^½ + W^½ N W^(−½) − W^(−½) NWN W^(−½).

The *features* F are the regressors' part of H. Without sampling weights F = Q, and that part is FF′. With them F is
*paired*: it has two halves [T Y] that meet crosswise, and the part is TY′ + YT′.

G is known exactly for the first columns of B, up to the *border*. As a rule that is all of them. Where S is too large
to invert, a diagonal matrix is the *stand-in* for G past the border.

    piece            a piece, and what is asked of a source of pieces
    sorted_rows      the source whose pieces hold the fit's rows, brought together by group
    row_fields       what that source reads from each block of rows
    cross_products   the source in whose pieces a few rows take the place of each large cluster
    effects_hat      G, V and the other matrices behind the effects' part of H, and when that part drops out
    level_table      the rows of whole levels of A, and the products between Φ and B that they give
"""
