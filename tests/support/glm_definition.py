"""Poisson, logit, probit and the conditional logit in their plain, dense form, which the fast ones are held to."""

from itertools import combinations

import numpy as np
from scipy.optimize import linprog
from scipy.special import expit, logsumexp
from scipy.stats import norm

# For each model: the mean from the index, its derivative, and the outcome's variance from its mean.
FAMILIES = {
    "poisson": (np.exp, np.exp, lambda mean: mean),
    "logit": (expit, lambda index: expit(index) * expit(-index), lambda mean: mean * (1 - mean)),
    "probit": (norm.cdf, norm.pdf, lambda mean: mean * (1 - mean)),
}


def last_step(family, design, outcome, offset=0.0, prior=1.0):
    """The coefficients, with the working outcome and weights at them (McCullagh and Nelder 1989, section 2.5)."""
    mean_of, slope_of, variance_of = FAMILIES[family]
    coefficients = np.zeros(design.shape[1])
    for _ in range(100):
        index = design @ coefficients + offset
        weights = prior * slope_of(index) ** 2 / variance_of(mean_of(index))
        working = index - offset + (outcome - mean_of(index)) / slope_of(index)
        root = np.sqrt(weights)
        step = np.linalg.lstsq(design * root[:, None], working * root)[0] - coefficients
        coefficients = coefficients + step / max(np.abs(design @ step).max(), 1)
    return coefficients, working, weights


def separated_rows(design, outcome, upper):
    """Which rows some combination of the columns moves outward, while it moves none inward. A linear program tells."""
    sides = (outcome == upper) * 1.0 - (outcome == 0)
    at_bound = sides != 0
    count = at_bound.sum()
    width = design.shape[1]
    # The unknowns are the combination, and for each row at a bound a score of at most 1 that its move must reach.
    moves = sides[at_bound, None] * design[at_bound]
    inside = design[~at_bound]
    best = linprog(
        np.r_[np.zeros(width), -np.ones(count)],
        A_ub=np.c_[-moves, np.eye(count)],
        b_ub=np.zeros(count),
        A_eq=np.c_[inside, np.zeros((len(inside), count))],
        b_eq=np.zeros(len(inside)),
        bounds=[(None, None)] * width + [(0, 1)] * count,
    )
    is_separated = np.zeros(len(outcome), bool)
    is_separated[at_bound] = best.x[width:] > 0.5
    return is_separated


def conditional_logit(design, outcome, levels):
    """The coefficients, their variance and the log likelihood, by listing each way to place a level's ones."""
    observed = outcome @ design
    totals_by_level = []
    for level in np.unique(levels):
        rows = design[levels == level]
        ones = int(outcome[levels == level].sum())
        totals_by_level.append(np.array([rows[list(way)].sum(axis=0) for way in combinations(range(len(rows)), ones)]))

    coefficients = np.zeros(design.shape[1])
    for _ in range(20):
        score = observed.copy()
        information = 0.0
        log_likelihood = observed @ coefficients
        for totals in totals_by_level:
            normaliser = logsumexp(totals @ coefficients)
            chances = np.exp(totals @ coefficients - normaliser)
            centred = totals - chances @ totals
            score -= chances @ totals
            information = information + centred.T * chances @ centred
            log_likelihood -= normaliser
        coefficients = coefficients + np.linalg.solve(information, score)
    return coefficients, np.linalg.inv(information), log_likelihood
