"""This package computes a formula's expressions, such as log(x), x^2 or g == 'a', for the n rows of a block.

An expression is a tree from the formula's parser, and is never run as Python. One walk over that tree serves three
kinds of arithmetic: float64, double-double and dual numbers. A truth value is 1 or 0, and a missing value is NaN.

    evaluate      the walk, in float64 and in double-double
    derivatives   the same walk in dual numbers, which gives exact derivatives
    splines       the columns of a natural cubic spline
    comparisons   what a constant in quotes means beside each kind of column, and which comparisons are refused
    computed      weights that are written as an expression
"""
