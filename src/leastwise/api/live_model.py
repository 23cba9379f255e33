"""What the verbs need of the rows behind a model: proof that they are unchanged, and the library they came in.

A table in memory can be edited after the fit. Proving that it was not costs a pass, so a verb asks for the proof only
if it will read the rows. A model keeps what it has computed from them, and needs no proof to use that again.
"""

from typing import TYPE_CHECKING, TypeAlias

import polars as pl

from leastwise.model.model import Model

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

Frame: TypeAlias = "pl.DataFrame | pd.DataFrame | pa.Table"  # in the library that the data came in, else Polars


def in_callers_library(model: Model, frame: pl.DataFrame) -> Frame:
    """Return a table in the library that the model's data came in. A loaded model's stays in Polars."""
    return model.live.sample.table.export(frame) if model.live else frame


def verified_for_contrasts(model: Model) -> Model:
    """Return the model, verified if a new contrast's degrees of freedom come from the rows."""
    return model.verified(bool(model.covariance.degrees))


def verified_for_effects(model: Model) -> Model:
    """Return the model, verified if the values of its absorbed effects have yet to be found."""
    return model.verified(model.known.effects is None)


def verified_for_prediction(model: Model, with_df: bool = False, with_noise: bool = True) -> Model:
    """Return the model, verified if a prediction will read the rows.

    `with_df` says that the prediction needs degrees of freedom, and `with_noise` that it needs the noise model. Without
    that, the ranges of the regressors are enough.
    """
    is_ready = model.known.predictive is not None or (not with_noise and model.known.ranges is not None)
    needs_effects = bool(model.estimates.absorbed) and model.known.effects is None
    needs_degrees = with_df and bool(model.covariance.degrees)
    return model.verified(not is_ready or needs_effects or needs_degrees)


def verified_for_saving(model: Model) -> Model:
    """Return the model, verified if any of what is saved has yet to be found from the rows."""
    if model.known.products is not None and model.known.control_means is not None:
        return verified_for_prediction(model)
    return model.verified()
