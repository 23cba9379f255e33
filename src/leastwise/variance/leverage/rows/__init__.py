"""This package is the route for independent rows with no absorbed effects. It sums one block of rows after another.

Each row is a group here, so the adjustment for leverage is a number for each row. The plain version is `Definition` in
tests/support/leverage_definition.py, with no cluster. Arrays have a column for each row, so Z is held as Z′.

    Z    the n × width matrix of the rows' *coordinates*, with the rows z_i. Without sampling weights it is Q.
    J    a diagonal matrix of signs, which is I without sampling weights
    H    the hat matrix ZJZ′, whose diagonal holds the leverages h_i
    M    I − H, the covariance of the residuals under the working model
    L    the n × k loadings, with the rows l_i: Q, or W^½ Q under sampling weights W
    K    the width × k matrix for which L = ZK. It takes a contrast c to the coordinates of Z, since l_i′c = z_i′Kc.

The meat is Σ l_i l_i′ e_i² / (1 − h_i)^(2 power), as in MacKinnon and White (1985). For one whitened contrast c, the
sum over pairs that gives Bell and McCaffrey's (2002) degrees of freedom is

    Σ_ij m_i m_j M_ij²,   with the multipliers   m_i = (l_i′c)² / (1 − h_i)^(2 power).

A row of leverage one has the multiplier 0, and the other rows are *seen*. A row with a frequency weight counts as so
many rows. The sum is bounded first. Where it must be exact, there are two ways to it, and the quicker is taken.

    route                 decides what is asked in which pass, and chooses between the two ways
    hat                   Z, J and K, and each row's leverage
    bounds                the meat, and the bounds on the sum over pairs
    gathered_rows         one way to the exact sum: it gathers the rows that count, and hands them to `pair_sums`
    product_moments       the other way: it holds no rows, but sums moments of the products of their coordinates
    coordinate_products   those products, less the ones that dummies make 0
    joint                 the sums of the shrunk F
    influence             the meat of scores that are not those of least squares
"""
