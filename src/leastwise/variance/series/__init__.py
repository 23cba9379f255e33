"""The variances for errors that are correlated over time: HAC, Driscoll–Kraay and HAR.

Rows count by their position t = 1 … n in time order, whatever the gaps between their times. HAC (Newey and West 1987)
weights the autocovariances of the scores q_t e_t by Bartlett's kernel. Driscoll and Kraay (1998) do the same for the
sum of each period's scores in a panel.

HAR (Lazarus, Lewis, Stock and Watson 2018) projects the scores on B cosines, and is Σ s_j s_j′ with

    s_j = √(2 / B) Q′D_j e,    where D_j is the diagonal matrix of cos(πj (t − ½) / n).

We calibrate it to a working model in which the errors are an AR(1), with the covariance Σ_ts = ρ^|t − s|. That rescales
each contrast's variance to be unbiased there, and gives Satterthwaite's degrees of freedom.

**Read tests/support/har_definition.py first.** It is HAR in a page of n × n matrices, and
tests/variance/test_har_definition.py holds this code to it. The files here reach its numbers with no such matrix.

    time_order      passes over the rows in time order, and sums over windows of them
    hac             Newey–West
    driscoll_kraay  Driscoll–Kraay
    har             HAR, and the rule that chooses ρ and B
    cosines         HAR's cosines, and the bins of rows over which they are summed
    cosine_sums     HAR's pass over the rows
    cosine_moments  the calibration and the degrees of freedom, from the sums of that pass
    autoregression  products with powers of ρ
"""
