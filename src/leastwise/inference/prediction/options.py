"""The options of a prediction, checked against the model."""

from dataclasses import dataclass

from leastwise.errors import LeastwiseError, choice, quoted
from leastwise.model.model import Model
from leastwise.model.predictive import logarithm_of
from leastwise.options import confidence_level


@dataclass(frozen=True)
class PredictionOptions:
    """What is to be predicted, and how."""

    interval: str | None  # confidence or prediction
    level: float
    back_transform: str | None  # normal, smearing or median
    noise: str | None  # constant or modelled, or None to follow the fit's variance

    @staticmethod
    def of(
        model: Model, interval: object = None, level: object = None, back_transform: object = None, noise: object = None
    ) -> "PredictionOptions":
        """Return the options that the user gave, or refuse those that the model cannot honour."""
        if interval == "none":
            interval = None
        if noise == "modeled":
            noise = "modelled"
        options = PredictionOptions(
            interval=_optional_choice("interval", interval, ("confidence", "prediction")),
            level=model.level if level is None else confidence_level(level),
            back_transform=_optional_choice("back_transform", back_transform, ("normal", "smearing", "median")),
            noise=_optional_choice("noise", noise, ("constant", "modelled")),
        )
        options._check(model)
        return options

    def _check(self, model: Model) -> None:
        """Refuse options that the model, or the other options, make meaningless."""
        estimates = model.estimates
        if self.interval and estimates.absorbed:
            raise LeastwiseError(
                "An interval needs the variance of the effects, which absorbing does not find. Leave out interval=, "
                "or write the effects as dummies, as in y ~ x + C(g)."
            )
        if not estimates.link.is_identity and (self.interval == "prediction" or self.back_transform):
            raise LeastwiseError(
                f"Under the {estimates.link.name} link the errors are not added to the fit, so interval='prediction' "
                "and back_transform do not apply."
            )
        if self.back_transform and not logarithm_of(estimates.design):
            outcome = quoted(estimates.design.formula.outcome.name)
            raise LeastwiseError(f"back_transform undoes a logarithm, and the outcome {outcome} is not one.")
        if not estimates.estimator.shows_errors and (self.noise == "modelled" or self.back_transform == "smearing"):
            raise LeastwiseError(
                f"The residuals of {estimates.estimator.name} are not a sample of its errors, so noise='modelled' and "
                "back_transform='smearing' do not apply."
            )
        if self.noise == "modelled" and not self.needs_noise:
            raise LeastwiseError("noise= matters only to interval='prediction' and back_transform='normal'. Add one.")

    @property
    def needs_noise(self) -> bool:
        """Whether the result depends on the variance of a new row's error."""
        return self.interval == "prediction" or self.back_transform == "normal"

    def models_noise(self, model: Model) -> bool:
        """Say whether a prediction interval lets the noise follow the regressors, as it does under robust errors."""
        if self.noise:
            return self.noise == "modelled"
        if not (model.vcov.variance.robust and model.estimates.estimator.shows_errors):
            return False
        return model.predictive.quantiles is not None  # A model that was saved in format 1 has none.

    def two_values(self, model: Model) -> tuple[float, float] | None:
        """Return the outcome's values, if it has only two and the noise is modelled.

        A prediction interval then holds both, as a line cannot show that either is rare.
        """
        return model.predictive.two_values if self.models_noise(model) else None


def _optional_choice(option: str, value: object, choices: tuple[str, ...]) -> str | None:
    return None if value is None else choice(option, value, choices)
