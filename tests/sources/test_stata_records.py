"""Our reading of Stata's records, against pyreadstat's."""

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest
from sources.tables import levels, opened

import leastwise as lw


@pytest.mark.parametrize("byteorder", ["little", "big"])
@pytest.mark.parametrize("version", [114, 117, 118, 119])
def test_every_type_and_its_missing_values(version, byteorder, tmp_path):
    frame = pd.DataFrame(
        {
            "tiny": pd.array([-127, None, 100], "Int8"),
            "small": pd.array([None, -32_767, 32_740], "Int16"),
            "whole": pd.array([2_147_483_620, 7, None], "Int32"),
            "single": np.array([-1.5e38, np.nan, 0.1], np.float32),
            "real": [8.9e307, -0.1, np.nan],
            "name": ["Zoë", "Ann", "Barnabas"],
            "essay": ["one", "two", "three"],
        }
    )
    long_text = {"convert_strl": ["essay"]} if version > 114 and byteorder == "little" else {}
    frame.to_stata(path := tmp_path / "a.dta", write_index=False, version=version, byteorder=byteorder, **long_text)
    expected = pyreadstat.read_dta(path, output_format="dict")[0]
    found = lw.read(path, totals="keep")
    assert found.schema["single"] == pl.Float32
    assert found.to_dict(as_series=False) == {name: list(cells) for name, cells in expected.items()}


def test_a_file_that_is_cut_short_is_refused(tmp_path):
    pd.DataFrame({"y": np.arange(500.0), "x": np.arange(500.0) ** 2}).to_stata(path := tmp_path / "a.dta")
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(lw.LeastwiseError, match="Cannot read"):
        lw.ols("y ~ x", path)


@pytest.mark.parametrize(("version", "stray"), [(114, b"\x81"), (117, b"\x81"), (118, b"\xb4")])
def test_a_stray_byte_in_a_label_spoils_only_that_letter(version, stray, tmp_path):
    frame = pd.DataFrame({"y": [1.0, 2, 4, 7], "vote": [1, 2, 1, 2], "city": ["Bern", "Zürich"] * 2})
    long_text = {"convert_strl": ["city"]} if version == 118 else {}
    labels = {"variable_labels": {"vote": "Voter?s größe"}, "value_labels": {"vote": {1: "grün", 2: "don?t"}}}
    frame.to_stata(path := tmp_path / "a.dta", write_index=False, version=version, **labels, **long_text)
    path.write_bytes(path.read_bytes().replace(b"r?s", b"r" + stray + b"s").replace(b"n?t", b"n" + stray + b"t"))
    assert lw.ols("y ~ city", path).coef["city[Zürich]"] == pytest.approx(2)
    table = opened(path, factors="vote")
    assert (levels(table, "vote")[:2], table.descriptions) == (["grün", "don\ufffdt"], {"vote": "Voter\ufffds größe"})
