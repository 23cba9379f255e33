"""A report names no row and no cluster unless it is asked to."""

import base64
import re

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import leastwise as lw
from leastwise.cli import app


def patients(n):
    """Row 7 is an outlier, row 3 has a dummy of its own, and one ward alone is treated."""
    x, z, noise = np.random.default_rng(0).normal(size=(3, n))
    row = np.arange(n)
    data = {"x": x + z, "z": z, "y": x + noise + 40 * (row == 7), "lone": row == 3, "treated": row % 10 == 0}
    data |= {"ward": [f"Secret{i % 10}" for i in row], "year": row // 10, "since": np.where(row % 10 == 0, 3, np.nan)}
    return pd.DataFrame(data, [f"Secret-{i}" for i in row])


def all_text(path):
    """With that of the pictures, which keep each label as text or as a comment."""
    page = path.read_text("utf-8")
    pictures = re.findall(r"base64,([\w+/=]+)", page)
    return re.sub(r"base64,[\w+/=]+", "", page) + "".join(base64.b64decode(svg).decode() for svg in pictures)


FITS = {
    "ols": lambda data: lw.ols("y ~ x + lone", data),
    "clusters": lambda data: lw.ols("y ~ x + treated", data, cluster="ward"),
    "absorbed": lambda data: lw.ols("y ~ x + lone | ward", data, vcov="HC1"),
    "iv": lambda data: lw.iv("y ~ lone + treated + [x ~ z]", data, cluster="ward"),
    "fgls": lambda data: lw.fgls("y ~ x + lone", data),
    "eiv": lambda data: lw.eiv("y ~ x + lone", data, reliability={"x": 0.9}),
    "truncated": lambda data: lw.truncated("y ~ x + lone", data, lower=-20),
    "event study": lambda data: lw.event_study("y ~ 1", data, panel="ward", time="year", first_treated="since"),
}


@pytest.mark.parametrize(("kind", "n"), [*((kind, 60) for kind in FITS), ("ols", 5_010)])
def test_no_name_is_in_the_text_or_the_pictures(kind, n, tmp_path):
    FITS[kind](patients(n)).report(tmp_path / "report.html")
    assert "Secret" not in all_text(tmp_path / "report.html")


def test_a_number_in_the_index_is_a_name_too_and_the_fit_keeps_it(tmp_path):
    data = patients(60).set_axis(np.arange(60) + 987_654_000)
    fit = next(iter(lw.many("y ~ x", data, by="treated").values()))
    fit.report(tmp_path / "report.html")
    text = all_text(tmp_path / "report.html")
    assert "987654007" not in text
    assert "row at position 7" in text
    assert "987654007" in fit.check().verdict


@pytest.mark.parametrize("named", [False, True])
def test_a_files_row_names_are_shown_on_request(named, tmp_path):
    patients(60).to_csv(tmp_path / "data.csv")
    command = ["report", "y ~ x + lone", str(tmp_path / "data.csv"), "-o", str(tmp_path / "report.html")]
    assert CliRunner().invoke(app, command + ["--row-names"] * named).exit_code == 0
    text = all_text(tmp_path / "report.html")
    assert "line 9" in text
    assert [word in text for word in ("Secret-7", "Secret-3", "--row-names", "row_names=True")] == [named] * 4
