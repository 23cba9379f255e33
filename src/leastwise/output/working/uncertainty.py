"""The steps from the residuals to the interval: σ̂, the classical and the robust standard error, t and p."""

import math
from collections.abc import Iterator

from leastwise.inference.working.records import RobustWorking, WorkedRow
from leastwise.output.numbers import degrees, percent
from leastwise.output.page import Grid
from leastwise.output.working.notation import Calculations, Piece, fraction, root, sentence, symbols
from leastwise.output.working.symbols import Notation, TableColumn, WorkedStep

_PLENTY_OF_ROWS = 50  # from which Bell and McCaffrey's degrees of freedom are near the number of even rows


def _sigma(notation: Notation) -> WorkedStep:
    working = notation.working
    number = notation.number
    k = working.n - working.df_residual
    counted = "coefficients and fixed effects" if working.absorbed else "coefficients"
    chains: list[list[Piece]] = [
        [
            "σ̂²",
            fraction("SSR", "N − k"),
            fraction(number(working.ss_residual), f"{working.n} − {k}"),
            number(working.error_variance),
        ],
        ["σ̂", root(number(working.error_variance)), number(working.sigma)],
    ]
    words = sentence("$k$ is the number of {counted}. The summary calls $σ̂$ the root MSE.", counted=counted)
    return WorkedStep("The variance of the errors", [words, Calculations(chains)])


def _standard_error(notation: Notation, variance: float) -> list[Piece]:
    return [f"se({notation.coefficient})", root(notation.number(variance)), notation.number(math.sqrt(variance))]


def _classical(notation: Notation) -> WorkedStep:
    working = notation.working
    number = notation.number
    variance: list[Piece] = [
        f"var({notation.coefficient})",
        fraction("σ̂²", f"{notation.sum}{notation.x}²"),
        fraction(number(working.error_variance), number(working.sum_xx)),
        number(working.classical_variance),
    ]
    spread = "have variances in proportion to $1 / W$" if working.weights else "all have the same variance"
    words = sentence(f"It holds if the errors are independent and {spread}.")
    chains = [variance, _standard_error(notation, working.classical_variance)]
    return WorkedStep("The classical standard error", [words, Calculations(chains)])


def _summand(sandwich: RobustWorking) -> Piece:
    """Return what each row adds to a robust variance."""
    if not sandwich.leverage_power:
        return "wᵢ² ε̂ᵢ²"
    return fraction("wᵢ² ε̂ᵢ²", "1 − hᵢ" if sandwich.leverage_power == 1 else "(1 − hᵢ)²")


def _sum_over_rows(notation: Notation, sandwich: RobustWorking) -> Iterator[str | Grid | Calculations]:
    """Yield the words, the formula and the table for a sum of squared scores."""
    words = "Each row's own squared residual stands in for its error's variance."
    if sandwich.leverage_power:
        words += " A row pulls the fit towards itself by its leverage $h$, so its residual is scaled up."
    yield sentence(words)

    columns = [TableColumn("w", lambda row: row.estimator_weight), TableColumn("ε̂", lambda row: row.residual)]
    if sandwich.leverage_power:
        columns.append(TableColumn("h", lambda row: row.leverage))
        if notation.is_simple and not notation.working.weights:
            share = fraction(f"{notation.x}²", f"{notation.sum}{notation.x}²")
            yield Calculations([["hᵢ", symbols(fraction("1", "N"), " + ", share)]])

    def summand(row: WorkedRow) -> float:
        squared_score = row.frequency * (row.estimator_weight * row.residual) ** 2
        return squared_score / (1 - row.leverage) ** sandwich.leverage_power

    heading = symbols(notation.frequency, _summand(sandwich)).text
    yield notation.table([*columns, TableColumn(heading, summand, sandwich.total)])


def _factor(notation: Notation, sandwich: RobustWorking) -> tuple[str, Piece] | None:
    """Return the words and the formula for what the sum is multiplied by, or None if it stands as it is."""
    working = notation.working
    if not sandwich.is_by_hand:
        words = (
            f"{working.vcov} starts from this sum, and adjusts it in a way that takes more than a table of rows. Here "
            "that comes to multiplying it by $a$, which is read off the fit and not worked out."
        )
        return words, "a"
    if working.vcov == "HC1":
        return "HC1 scales the sum up a little, since residuals are smaller than errors.", fraction("N", "N − k")
    if working.vcov == "CR1":
        words = "CR1 scales the sum up a little, since residuals are smaller than errors."
        if working.absorbed:
            words += " Here $k$ counts as one all the fixed effects that lie within clusters."
        return words, symbols(fraction("G", "G − 1"), " × ", fraction("N − 1", "N − k"))
    return None


def _robust(notation: Notation, sandwich: RobustWorking) -> WorkedStep:
    """Return the step for the fit's own standard error."""
    working = notation.working
    number = notation.number
    parts: list[str | Grid | Calculations] = []
    if sandwich.cluster:
        words = (
            f"Add up ${notation.frequency}wᵢ ε̂ᵢ$ within each of the $G$ = {{count:,}} clusters of {{column}}, and call "
            "the sum for a cluster $sⱼ$. Squaring these sums allows the errors in a cluster to move together."
        )
        parts.append(sentence(words, count=sandwich.clusters, column=sandwich.cluster))
        total = symbols("Σ sⱼ²")
    else:
        parts += _sum_over_rows(notation, sandwich)
        total = symbols(f"Σ {notation.frequency}", _summand(sandwich))

    variance: list[Piece] = [f"var({notation.coefficient})"]
    factor = _factor(notation, sandwich)
    if factor is None:
        variance.append(total)
    else:
        words, formula = factor
        parts.append(sentence(words))
        variance += [symbols(formula, " × ", total), f"{number(sandwich.factor)} × {number(sandwich.total)}"]
    variance.append(number(sandwich.variance))
    parts.append(Calculations([variance, _standard_error(notation, sandwich.variance)]))
    return WorkedStep(f"The robust standard error ({working.vcov}), which this fit reports", parts)


def _distribution(notation: Notation) -> Iterator[str | Calculations]:
    """Yield what t is compared with, and where its degrees of freedom come from."""
    working = notation.working
    if math.isinf(working.df):
        yield "If the true coefficient is 0, this has about the standard normal distribution."
        return
    is_exact = working.vcov == "classical"
    claim = "and the errors are normal, this has" if is_exact else "this has about"
    start = f"If the true coefficient is 0{' ' if is_exact else ', '}{claim} a $t$ distribution with"
    rules = {"n - k": "$N − k$", "clusters - 1": "$G − 1$"}
    df = degrees(working.df)
    if working.df_method in rules and (working.sandwich or is_exact):
        yield sentence(f"{start} {rules[working.df_method]} = {df} degrees of freedom.")
        return
    yield sentence(
        f"{start} {df} degrees of freedom ({working.df_method}). They say how steady the standard error is from one "
        "sample to the next, and they are few if it rests on a small part of the data."
    )
    is_plain = not (working.weights or working.absorbed) and working.vcov == "HC2"
    if is_plain and working.n >= _PLENTY_OF_ROWS:
        yield sentence("With many rows they are as a rule close to this, which would be $N$ if all rows counted alike:")
        formula = fraction(f"({notation.sum}{notation.x}²)²", f"{notation.sum}{notation.x}⁴")
        yield Calculations([[formula, degrees(working.even_rows)]])


def _test(notation: Notation) -> WorkedStep:
    working = notation.working
    number = notation.number
    coefficient = notation.coefficient
    statistic: list[Piece] = [
        "t",
        fraction(f"{coefficient} − 0", f"se({coefficient})"),
        fraction(number(working.estimate), number(working.std_error)),
        number(working.statistic),
    ]
    tails: list[Piece] = ["p", f"Pr(|T| > {number(abs(working.statistic))})", number(working.p_value)]
    meaning = sentence("The p-value is the chance that a draw $T$ from that distribution is at least as far from 0.")
    parts = [Calculations([statistic]), *_distribution(notation), meaning, Calculations([tails])]
    return WorkedStep("The test that the coefficient is 0", parts)


def _interval(notation: Notation) -> WorkedStep:
    working = notation.working
    number = notation.number
    coefficient = notation.coefficient
    critical = number(working.critical_value)
    words = sentence(
        "That distribution has {level} of its draws within {critical} of 0. That is the critical value $q$.",
        level=percent(working.level),
        critical=critical,
    )
    chains: list[list[Piece]] = []
    for name, sign, end in (("low", "−", working.conf_low), ("high", "+", working.conf_high)):
        with_numbers = f"{number(working.estimate)} {sign} {critical} × {number(working.std_error)}"
        chains.append([name, f"{coefficient} {sign} q × se({coefficient})", with_numbers, number(end)])
    return WorkedStep(f"The {percent(working.level)} confidence interval", [words, Calculations(chains)])


def uncertainty_steps(notation: Notation) -> Iterator[WorkedStep]:
    """Yield the steps from σ̂ to the interval, as far as the fit has them."""
    working = notation.working
    if not working.ss_residual:
        yield WorkedStep(
            "No standard error", ["Every residual is 0, so there is no spread from which to work one out."]
        )
        return
    yield _sigma(notation)
    yield _classical(notation)
    if not working.std_error > 0:
        words = f"{working.vcov} has none for this coefficient, so there is no test and no interval."
        yield WorkedStep("No robust standard error", [words])
        return
    if working.sandwich:
        yield _robust(notation, working.sandwich)
    yield _test(notation)
    yield _interval(notation)
