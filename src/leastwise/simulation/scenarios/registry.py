"""The named scenarios, in the order in which the catalogue lists them."""

from leastwise.errors import choice
from leastwise.simulation.scenarios.bounded_outcomes import linear_probability, zeros_in_logs
from leastwise.simulation.scenarios.confounding import common_cause, omitted_variable
from leastwise.simulation.scenarios.departures import clustering, heteroskedasticity, outliers
from leastwise.simulation.scenarios.endogeneity import measurement_error, simultaneity
from leastwise.simulation.scenarios.nonlinearity import nonlinearity
from leastwise.simulation.scenarios.over_time import spurious_regression, staggered_adoption
from leastwise.simulation.scenarios.precision import spread_of_x, t_distribution
from leastwise.simulation.scenarios.prediction import log_to_levels, prediction_interval
from leastwise.simulation.scenarios.scenario import Scenario
from leastwise.simulation.scenarios.theorems import consistency, gauss_markov, normality, unbiasedness
from leastwise.simulation.scenarios.truncation import truncation

SCENARIOS = {
    scenario.name: scenario
    for scenario in (
        unbiasedness,
        consistency,
        normality,
        gauss_markov,
        spread_of_x,
        t_distribution,
        prediction_interval,
        log_to_levels,
        nonlinearity,
        zeros_in_logs,
        linear_probability,
        heteroskedasticity,
        outliers,
        clustering,
        truncation,
        measurement_error,
        simultaneity,
        omitted_variable,
        common_cause,
        spurious_regression,
        staggered_adoption,
    )
}


def scenario_named(name: str) -> Scenario:
    """Return the scenario of this name, in which an underscore may stand for a hyphen."""
    return SCENARIOS[choice("The scenario", name.replace("_", "-"), list(SCENARIOS))]
