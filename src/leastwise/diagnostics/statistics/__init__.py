"""The numbers behind the checks. Each is a reduction over the fit's rows, or algebra on its estimates.

Notation
    n, k    the numbers of rows and of coefficients
    Q, q    an orthonormal basis of the weighted regressors (n × k), and one row of it
    e, σ    the residuals, and their standard deviation
    z       one row of [Q e]. Arrays of rows have a column for each row, so they are (k + 1, rows).
    H, h    the hat matrix QQ′, and a row's leverage
    Gram    the matrix of cross-products of some columns

A coefficient is a contrast c′Q′y, and its *direction* is c / |c|.

Modules
    gram                regressions on a Gram matrix, and the n R² test
    residuals           the fit's rows in standard units, from which the tests start; skewness and kurtosis
    curves              RESET (Ramsey 1969), and a bend along one regressor
    heteroskedasticity  Breusch–Pagan (Koenker 1981), White (1980), and the spread by fitted value
    breusch_godfrey     Breusch (1978) and Godfrey (1978), in one series and in a panel (Born and Breitung 2016)
    row_order           autocorrelations, Durbin and Watson (1950), and shared trends
    unit_roots          Engle and Granger (1987), with MacKinnon's (2010) critical values
    influence           Cook's distance, DFBETAS, and the estimates without some rows
    outliers            rows that stand apart from the tail of the others (Hill 1975)
    collinearity        variance inflation and the condition number
    graphical           the points of the plots that check a fit
    slices              the residuals' density in slices of a regressor
    sensitivity         bounds on the bias from an unseen variable (Cinelli and Hazlett 2020)
    omitted             the change from a short regression to a long one (Gelbach 2016)
"""
