"""The meat of independent rows whose scores are not those of least squares, corrected by its leverages."""

import numpy as np

from leastwise import kernels
from leastwise.arrays import Floats
from leastwise.design.block import Block
from leastwise.design.sample import Sample
from leastwise.variance.leverage.rows.hat import Hat, excess
from leastwise.variance.scores import Influence


def influence_meat(sample: Sample, hat: Hat, influence: Influence, power: float) -> Floats:
    """Return the k × k variance of θ, when each row's scores in the basis Z are multiplied by (I − zz′J)^−power.

    That matrix is I + excess(h) zz′J, so it changes a score only along z.
    """
    scores = influence.scores
    bread = influence.bread

    def summarise(block: Block) -> Floats:
        columns = kernels.transform(hat.rows(block))  # [Z e]′
        z = columns[:-1]
        groups, others = scores(block, columns)  # The first are (group of scores, coordinate, row).
        along_z = np.einsum("gij,ij->gj", groups, hat.signed(z)) * excess(hat.leverages(z), power)
        groups += z * along_z[:, None]
        if hat.to_loadings is not None:
            groups = hat.to_loadings.T @ groups
        errors = bread @ np.vstack([*groups, others])  # each row's part of the error in θ
        counted_errors = errors if block.counts is None else errors * block.counts
        return counted_errors @ errors.T

    return sample.total(summarise)
