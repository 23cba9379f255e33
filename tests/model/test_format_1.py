"""Models that were saved in format 1 open, print and predict as they did then."""

import re

import numpy as np
import polars as pl
import pytest
from naive import REFERENCES, close, predicted, reference

import leastwise as lw

ANSWERS = reference("format_1/answers.json")
DATA = pl.read_csv(REFERENCES / "grid.csv").with_columns(first=pl.int_range(pl.len()) == 0, t=pl.int_range(pl.len()))
NEW = DATA.with_columns(lone=pl.col("firm") == pl.col("firm").first()).head(6)
# Sentences that a loaded model makes anew, as they read then and as they read now.
REWORDED = {
    r"dropped \(1 by the condition y > 6\)": "dropped for not meeting the condition y > 6",
    r", so the residuals say nothing of the error in (.*): no standard error\.": (
        r". The residuals cannot show how far off that part is, so there is no standard error for \1."
    ),
    r"understates the error in ('\w+')\.": (
        r"understates the standard error of \1. Do not rely on that interval or p-value."
    ),
    r"is negative: no standard error\. Cluster one way\.": (
        "came out negative, so there is no standard error. Cluster by one column only."
    ),
    r"what is estimable: (\d+ of its \d+ restrictions)\.": r"\1, since the rest are not estimable.",
    r"two-way variance is negative in one direction\. Cluster one way\.": (
        "two-way clustered variance came out negative for a part of it. Cluster by one column only."
    ),
    "The two-way variance of": "The two-way clustered variance of",
    r"has no degrees of freedom left\.": "has no degrees of freedom left. Test fewer at once.",
}
# The note on few clusters is made anew too. Its first sentence, which has the numbers, reads as it did.
ADVICE_ON_CLUSTERS = r"(?<=\.) (A standard error from so few|CR\d allows for that|Intervals may be too short).*"


def printed_parts(text):
    """The lines above the notes, and each note on one line."""
    body, *notes = text.split("\nNote: ")
    notes = [re.sub(ADVICE_ON_CLUSTERS, "", " ".join(note.split())) for note in notes]
    return "\n".join([body, *notes])


@pytest.mark.parametrize("name", ANSWERS)
def test_prints_the_same(name):
    fit = lw.load(REFERENCES / "format_1" / f"{name}.json")
    printed = ANSWERS[name]["printed"]
    # Joint tests are now named, and the classical F is no longer printed beside Hotelling's.
    printed = re.sub(r"\nThe same, classical.*|\n+Note: With so many restrictions.*(\n  .*)*", "", printed)
    printed = printed_parts(printed)
    for old, new in REWORDED.items():
        printed = re.sub(old, new, printed)
    assert printed_parts(re.sub(r"\s+\((Wald|Hotelling)\)", "", str(fit))) == printed
    for term, row in reference(f"format_1/{name}.json")["summary"]["coefficients"].items():
        found = fit.summary().to_dict()["coefficients"][term]
        close(*(np.array([table[key] for key in row], dtype=float) for table in (found, row)), 1e-11)


@pytest.mark.parametrize("name", ANSWERS)
def test_predicts_the_same(name):
    fit = lw.load(REFERENCES / "format_1" / f"{name}.json")
    for options, rows in ANSWERS[name]["predictions"]:
        expected = np.array(rows)
        if options.get("interval") == "prediction":  # It must hold the mean's interval, as it did not always then.
            mean = np.array(ANSWERS[name]["predictions"][1][1])
            expected[:, 2], expected[:, 3] = np.fmin(expected[:, 2], mean[:, 2]), np.fmax(expected[:, 3], mean[:, 3])
        close(predicted(fit.predict(NEW, **options)).to_numpy(), expected, 1e-11)


@pytest.mark.parametrize("name", ANSWERS)
def test_it_can_be_saved_again_without_its_row_names(name, tmp_path):
    old = lw.load(REFERENCES / "format_1" / f"{name}.json")
    old.save(tmp_path / "m.json")
    new = lw.load(tmp_path / "m.json")
    close(new.tidy().drop("term").to_numpy(), old.tidy().drop("term").to_numpy(), 0)
    close(predicted(new.predict(NEW, "prediction")).to_numpy(), predicted(old.predict(NEW, "prediction")).to_numpy(), 0)
    assert not re.search("[Rr]ow 0|[Cc]luster '", (tmp_path / "m.json").read_text())
