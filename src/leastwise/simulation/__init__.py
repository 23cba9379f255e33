"""The Monte Carlo laboratory: watch each theorem hold, and each assumption fail.

    Scenario → Experiment → SampleBatch → BatchEstimate → Run → Performance → Simulation

A *scenario* is a model with parameters. An *experiment* is a scenario at one sample size and one setting of them. It
draws a *batch* of *replications* at a time, and applies each of its *methods*: an estimator with its interval, and what
theory expects of it. A *run* keeps their estimates, and `Performance` summarises one method's.

Modules
    laboratory      `simulate`, `catalogue` and `workload`, which users and front ends call
    plan            the experiments and the methods that a request asks for
    parameters      a scenario's parameters, their sliders, and the checks on their values
    random_numbers  seeds, streams and shapes of errors
    experiment      what a scenario hands to the runner
    runner          runs an experiment, batch by batch
    performance     summarises a run, and notes where an estimator gave no answer
    records         the frozen results; `simulations` adds their tables and plots
    printing        their pages of text
    plots           their figures, whose panels are in `panels`, `sample_panels` and `sampling_panels`
    marks           what those panels share
    scenarios/      the named models, and the user's own
    batched/        the public estimators again, for many small samples at once
    own_design/     coverage on the regressors of a user's fit
"""

from leastwise.simulation import printing
from leastwise.simulation.laboratory import Workload, catalogue, simulate, workload
from leastwise.simulation.own_design.coverage import simulate_design
from leastwise.simulation.records import Catalogue, Performance
from leastwise.simulation.simulations import DesignSimulation, Simulation

__all__ = [
    "Catalogue",
    "DesignSimulation",
    "Performance",
    "Simulation",
    "Workload",
    "catalogue",
    "printing",
    "simulate",
    "simulate_design",
    "workload",
]
