"""The records that are their own schema. A new field in one would be saved, and so would change the format."""

import json
from functools import reduce
from operator import getitem

import pytest
from naive import REFERENCES

import leastwise as lw
from leastwise.model.noise.features import Feature
from leastwise.model.products import Product
from leastwise.model.saved import storage
from leastwise.model.summary import StudyResults
from leastwise.variance.degrees import Shrinkage

KEYS = {
    "instruments": "first_stage wu_hausman overidentification anderson_rubin notes",
    "instruments.wu_hausman": "name statistic df_num df_den p_value vcov method notes",
    "instruments.overidentification": "name statistic df p_value notes",
    "reduced_form": "positions slopes variances df totals units",
    "predictive": "ranges smearing smearing_variance noise exposed_rows quantiles two_values",
    "predictive.noise": "features coefficients bounds",
}
# These are saved as lists, so the order of their fields is the format.
POSITIONS = {
    Feature: "variable power low high",
    Product: "left right scale left_origin right_origin offset level",
    StudyResults: "estimate std_error df pre_trend bases unrestricted",
    Shrinkage: "restating damping largest_leverage largest_noise total_noise trace_df is_approximate",
}


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "model.json"
    lw.iv("y ~ z + [x ~ w + g]", REFERENCES / "grid.csv").save(path)
    return path


def part_of(document, place):
    return reduce(getitem, place.split("."), document["model"])


@pytest.mark.parametrize("place", KEYS)
def test_the_saved_keys_are_those_of_format_3(place, path):
    assert list(part_of(json.loads(path.read_text()), place)) == KEYS[place].split()


@pytest.mark.parametrize("record", POSITIONS)
def test_so_are_the_saved_positions(record):
    assert list(record._fields) == POSITIONS[record].split()


@pytest.mark.parametrize(
    ("place", "change"),
    [
        ("predictive", {"exposed_rows": -1}),
        ("predictive.noise", {"features": [[-1, 1, 0.0, 1.0]], "coefficients": [0.0, 1.0]}),
        ("predictive.noise", {"features": [[1, 5, 0.0, 1.0]], "coefficients": [0.0, 1.0]}),
        ("instruments.wu_hausman", {"df_num": -1}),
        ("instruments.overidentification", {"df": 2**63}),
        ("reduced_form", {"positions": [-1]}),
    ],
)
def test_an_impossible_count_is_refused(place, change, path):
    document = json.loads(path.read_text())
    part_of(document, place).update(change)
    path.write_text(json.dumps(document | {"checksum": storage._checksum(document["model"])}))
    with pytest.raises(lw.LeastwiseError, match="damaged"):
        lw.load(path)
