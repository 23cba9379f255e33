"""The steps from the data to R²: deviations, the coefficient, its weights, the intercept, residuals and their sums."""

from collections.abc import Iterator

from leastwise.errors import listed
from leastwise.inference.working.records import WorkedRow
from leastwise.output.page import Grid
from leastwise.output.working.notation import Calculations, Piece, fraction, sentence, symbols
from leastwise.output.working.symbols import Notation, TableColumn, WorkedStep

_MOST_OTHERS = 12  # that are listed


def introduction(notation: Notation) -> Iterator[str]:
    """Yield the sentences that say what each letter stands for."""
    working = notation.working
    x_is = "the intercept's column, which is 1 in every row" if working.is_intercept else working.term
    if (working.outcome, x_is) != ("Y", "X"):
        yield sentence("$Y$ is {outcome}, and $X$ is {x}.", outcome=working.outcome, x=x_is)
    yield sentence("There are $N$ = {n:,} observations.", n=working.n)
    if working.freq_weights:
        yield sentence("A row occurs $f$ times, where $f$ is {column}.", column=working.freq_weights)
    if working.weights:
        yield sentence("A row has the weight $W$, which is {weights}.", weights=working.weights)
    if working.rows_left_out:
        yield "The tables show the first and last rows. Their sums are over all rows."


def _total_weight(row: WorkedRow) -> float:
    return row.frequency * row.weight


def _means(notation: Notation) -> WorkedStep:
    working = notation.working
    number = notation.number
    count = notation.sum if working.weights else "N"
    chains: list[list[Piece]] = []
    for letter, total in (("X", working.sum_x), ("Y", working.sum_y)):
        formula = fraction(f"{notation.sum}{letter}ᵢ", count.strip())
        with_numbers = fraction(number(total), number(working.total_weight))
        chains.append([f"{letter}\u0304", formula, with_numbers, number(total / working.total_weight)])
    return WorkedStep("The means", [Calculations(chains)])


def _partialling(notation: Notation) -> WorkedStep:
    """Return the step that takes the other regressors out of X and Y."""
    working = notation.working
    controls = ["the other regressors"] if working.others else []
    if working.absorbed:
        controls.append(f"the fixed effects of {listed(working.absorbed)}")
    parts: list[str | Grid] = [
        sentence(
            "Regress $X$ on {controls}, and call the residuals $X̃$. Do the same for $Y$, to get $Ỹ$. The regression of "
            "$Ỹ$ on $X̃$ alone then has the same coefficient as $X$ has in the whole model.",
            controls=" and ".join(controls),
        )
    ]
    if working.others:
        others = working.others[:_MOST_OTHERS]
        rows = [[other.name, notation.number(other.in_x), notation.number(other.in_y)] for other in others]
        if len(working.others) > _MOST_OTHERS:
            rows.append([f"and {len(working.others) - _MOST_OTHERS:,} more", "", ""])
        header = ["coefficient of", sentence("for $X$, $c$"), sentence("for $Y$, $d$")]
        parts.append(Grid(header, rows, "l.."))
    return WorkedStep("Partial out the rest of the model", parts)


def _deviations(notation: Notation) -> WorkedStep:
    """Return the table of deviations and their products."""
    working = notation.working
    columns = []
    if working.freq_weights:
        columns.append(TableColumn("f", lambda row: row.frequency, float(working.n)))
    if working.weights:
        columns.append(TableColumn("W", lambda row: row.weight))
    is_weighted = bool(columns)
    columns += [
        TableColumn("X", lambda row: row.x, None if is_weighted else working.sum_x),
        TableColumn("Y", lambda row: row.y, None if is_weighted else working.sum_y),
    ]
    if not notation.is_alone:
        columns += [
            TableColumn(notation.x.strip("()"), lambda row: row.x_deviation),
            TableColumn(notation.y.strip("()"), lambda row: row.y_deviation),
        ]
    factors = notation.frequency + notation.weight
    columns += [
        TableColumn(f"{factors}{notation.x}²", lambda row: _total_weight(row) * row.x_deviation**2, working.sum_xx),
        TableColumn(
            factors + _product(notation),
            lambda row: _total_weight(row) * row.x_deviation * row.y_deviation,
            working.sum_xy,
        ),
    ]
    heading = "Deviations from the means, and their products" if notation.is_simple else "Squares and products"
    return WorkedStep(heading, [notation.table(columns)])


def _product(notation: Notation) -> str:
    return notation.x + notation.y if notation.is_simple else f"{notation.x} {notation.y}"


def _coefficient(notation: Notation) -> WorkedStep:
    working = notation.working
    number = notation.number
    chain: list[Piece] = [
        notation.coefficient,
        fraction(notation.sum + _product(notation), f"{notation.sum}{notation.x}²"),
        fraction(number(working.sum_xy), number(working.sum_xx)),
        number(working.estimate),
    ]
    return WorkedStep("The intercept" if working.is_intercept else "The slope", [Calculations([chain])])


def _intercept(notation: Notation) -> WorkedStep:
    working = notation.working
    intercept = working.others[0]
    formula = "Ȳ − β̂₁ X̄" if notation.is_simple else "d − β̂₁ c"
    with_numbers = (
        f"{notation.number(intercept.in_y)} − {notation.operand(working.estimate)} × {notation.operand(intercept.in_x)}"
    )
    calculation = Calculations([["β̂₀", formula, with_numbers, notation.number(intercept.coefficient)]])
    if notation.is_simple:
        return WorkedStep("The intercept", ["The line passes through the two means.", calculation])
    how = sentence("It follows from its $c$ and $d$ in step 1, as each of the other coefficients does.")
    return WorkedStep("The intercept", [how, calculation])


def _estimator_weights(notation: Notation) -> WorkedStep:
    """Return the step that shows the coefficient to be a weighted sum of the outcomes."""
    working = notation.working
    numerator = notation.weight + (notation.x if notation.weight else notation.x.strip("()"))
    chains: list[list[Piece]] = [
        [
            "wᵢ",
            fraction(numerator, f"{notation.sum}{notation.x}²"),
            fraction(numerator, notation.number(working.sum_xx)),
        ],
        [notation.coefficient, f"Σ {notation.frequency}wᵢ Yᵢ", notation.number(working.estimate)],
    ]
    columns = [
        TableColumn("w", lambda row: row.estimator_weight),
        TableColumn("Y", lambda row: row.y),
        TableColumn(
            f"{notation.frequency}w Y", lambda row: row.frequency * row.estimator_weight * row.y, working.estimate
        ),
    ]
    why = sentence("The estimate is a weighted sum of the outcomes. The weights $w$ say how much each one counts.")
    return WorkedStep("The estimator's weights", [why, Calculations(chains), notation.table(columns)])


def _residuals(notation: Notation) -> WorkedStep:
    working = notation.working
    number = notation.number
    chains: list[list[Piece]]
    if notation.is_simple:
        line = f"{number(working.others[0].coefficient)} + {notation.operand(working.estimate)} Xᵢ"
        chains = [["Ŷᵢ", "β̂₀ + β̂₁ Xᵢ", line], ["ε̂ᵢ", "Yᵢ − Ŷᵢ"]]
    else:
        with_number = f"{notation.y} − {notation.operand(working.estimate)} {notation.x}"
        chains = [["ε̂ᵢ", f"{notation.y} − {notation.coefficient} {notation.x}", with_number], ["Ŷᵢ", "Yᵢ − ε̂ᵢ"]]
    columns = [
        TableColumn("Y", lambda row: row.y),
        TableColumn("Ŷ", lambda row: row.y - row.residual),
        TableColumn("ε̂", lambda row: row.residual),
        TableColumn(
            f"{notation.frequency}{notation.weight}ε̂²",
            lambda row: _total_weight(row) * row.residual**2,
            working.ss_residual,
        ),
    ]
    conditions: list[list[Piece]] = [[f"{notation.sum}Xᵢ ε̂ᵢ", number(working.sum_x_residuals)]]
    if working.centred:
        conditions.insert(0, [f"{notation.sum}ε̂ᵢ", number(working.sum_residuals)])
    check = "As a check, least squares always gives this, up to rounding:"
    return WorkedStep(
        "Fitted values and residuals", [Calculations(chains), notation.table(columns), check, Calculations(conditions)]
    )


def _sums_of_squares(notation: Notation) -> WorkedStep:
    working = notation.working
    number = notation.number
    total = "(Yᵢ − Ȳ)²" if working.centred else "Yᵢ²"
    explained = "(Ŷᵢ − Ȳ)²" if working.centred else "Ŷᵢ²"
    chains: list[list[Piece]] = [
        ["SST", notation.sum + total, number(working.ss_total)],
        ["SSE", notation.sum + explained, number(working.ss_explained)],
        ["SSR", f"{notation.sum}ε̂ᵢ²", number(working.ss_residual)],
    ]
    words = ["The total sum of squares, SST, is the explained one, SSE, plus that of the residuals, SSR."]
    if not working.centred:
        words.append("With no intercept they are taken about 0, and not about the mean.")
    elif not notation.is_simple:
        chains.insert(0, ["Ȳ", number(working.sum_y / working.total_weight)])
    if working.r_squared >= 0:
        share = fraction(number(working.ss_residual), number(working.ss_total))
        chains.append(
            ["R²", symbols("1 − ", fraction("SSR", "SST")), symbols("1 − ", share), number(working.r_squared)]
        )
    return WorkedStep("Sums of squares and R²", [" ".join(words), Calculations(chains)])


def estimation_steps(notation: Notation) -> Iterator[WorkedStep]:
    """Yield the steps up to R²."""
    if notation.is_simple:
        yield _means(notation)
    elif not notation.is_alone:
        yield _partialling(notation)
    yield _deviations(notation)
    yield _coefficient(notation)
    if notation.working.has_intercept:
        yield _intercept(notation)
    yield _estimator_weights(notation)
    yield _residuals(notation)
    yield _sums_of_squares(notation)
