"""The Monte Carlo laboratory: watch each theorem hold, and each assumption fail."""

from leastwise.simulation import printing
from leastwise.simulation.laboratory import catalogue, simulate
from leastwise.simulation.own_design.coverage import simulate_design
from leastwise.simulation.performance import Catalogue, Performance
from leastwise.simulation.simulations import DesignSimulation, Simulation

__all__ = [
    "Catalogue",
    "DesignSimulation",
    "Performance",
    "Simulation",
    "catalogue",
    "printing",
    "simulate",
    "simulate_design",
]
