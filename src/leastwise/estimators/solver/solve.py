"""The one way to solve a least-squares problem, for every estimator and every auxiliary regression."""

from collections.abc import Callable
from dataclasses import replace

from leastwise.absorb.absorber import Within
from leastwise.arrays import Flags, Floats
from leastwise.design.fingerprint import FirstCrossProducts
from leastwise.design.sample import Sample
from leastwise.estimators.solver.basis import Coefficients
from leastwise.estimators.solver.orthogonalisation import Orthogonalisation
from leastwise.estimators.solver.solution import Solution


def solve(
    sample: Sample,
    intercept: bool,
    rounding: Floats | None = None,
    computed: Flags | None = None,
    choose: Callable[[Coefficients], tuple[Flags, Floats]] | None = None,
    within: Within | None = None,
    first_pass: FirstCrossProducts | None = None,
    each_digit: bool = True,
) -> Solution:
    """Regress each block's last column on the others.

    Args:
        sample: The blocks of [X y], with any effects already taken out.
        intercept: Whether the first column is the constant.
        rounding: For each column, the relative rounding of its inputs.
        computed: For each column, whether double-double would add digits to it.
        choose: Says which collinear columns to keep, and where that choice is arbitrary. Without it the later ones go.
        within: What the columns were before the effects were absorbed.
        first_pass: The columns' cross-products, if they are known.
        each_digit: Whether a coefficient that is next to 0 needs all its digits. A test needs only the fit.
    """
    orthogonalisation = Orthogonalisation(sample, intercept, rounding, computed, within, first_pass, each_digit)
    solution = orthogonalisation.run()
    in_formula_order = solution.coefficients
    if choose is None or in_formula_order.kept.all():
        return solution

    kept, overlap = choose(in_formula_order)
    if (kept != in_formula_order.kept).any():
        orthogonalisation.keep_only(kept)
        chosen = orthogonalisation.run()
        if chosen.k == solution.k:
            solution = chosen
        else:  # The columns are too ill conditioned to say which of them take part.
            overlap = in_formula_order.null
    coefficients = replace(
        solution.coefficients,
        null=in_formula_order.null,
        sizes=in_formula_order.sizes,
        overlap=overlap if overlap.size else None,
    )
    return replace(solution, coefficients=coefficients)
