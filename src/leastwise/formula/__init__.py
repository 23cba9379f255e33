"""Formulas, conditions and hypotheses, parsed from text. Nothing is ever evaluated as Python.

In `y ~ x + log(w):g + [d ~ z] | firm`, the outcome is y. The terms are x, log(w):g, the endogenous d and the
instrument z. A term is a product of variables, here log(w) and g, and firm is an absorbed effect.

    tree          the syntax tree, its one spelling, and refusals that point to a place in the text
    parser        text to a tree
    conditions    refusals of conditions that are true of every row or of none
    shifts        lag, lead and diff, as shifted columns
    expressions   arithmetic on columns, checked, with the columns that it reads
    curves        the arguments of poly, cut and spline
    absorbed      the effects after the bar
    terms         the records of a parsed formula: `Variable`, `Term` and `Formula`
    variables     the variables that one node of a tree stands for
    expansion     text to a `Formula`, by R's rules for +, -, : and *
    editing       an unfinished formula, and the edits that a click makes to it
    restrictions  hypotheses and functions of coefficients, whose names are the printed terms
"""
