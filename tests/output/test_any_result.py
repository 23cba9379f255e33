"""What a page in a browser needs of every result and of every picture."""

import json
from xml.etree import ElementTree

import pytest

import leastwise as lw

RESULTS = {
    "summary": lambda fit, data: fit.summary(),
    "test": lambda fit, data: fit.test("x = 1"),
    "joint test": lambda fit, data: fit.summary().f_test,
    "instruments": lambda fit, data: lw.iv("y ~ [x ~ z]", data).summary().instruments,
    "slopes": lambda fit, data: fit.slopes(),
    "prediction error": lambda fit, data: fit.prediction_error(),
    "comparison": lambda fit, data: lw.compare(lw.ols("y ~ x", data), lw.ols("y ~ x + v", data)),
    "checks": lambda fit, data: fit.check(),
    "one check": lambda fit, data: fit.check()["reset"],
    "equation": lambda fit, data: fit.equation(),
    "explanation": lambda fit, data: fit.explain(),
    "table": lambda fit, data: lw.table(fit),
    "descriptives": lambda fit, data: lw.descriptives(data, ["y"], by="g"),
    "description": lambda fit, data: lw.describe(data),
    "correlations": lambda fit, data: lw.correlations(data, ["x", "y"]),
    "codebook": lambda fit, data: lw.codebook("anscombe"),
}
PICTURES = {
    "fit": lambda fit, data, **options: fit.plot(**options),
    "panels": lambda fit, data, **options: fit.plot("diagnostics", **options),
    "groups": lambda fit, data, **options: fit.plot(by="g", **options),
    "coefficients": lambda fit, data, **options: lw.plot_coefficients([fit], **options),
    "test": lambda fit, data, **options: fit.test("x = 1").plot(**options),
    "slopes": lambda fit, data, **options: fit.slopes().plot(**options),
    "scatter": lambda fit, data, **options: lw.scatter(data, x="x", y="y", **options),
    "histogram": lambda fit, data, **options: lw.histogram(data, "x", **options),
}


@pytest.fixture(scope="module")
def fit(data):
    """A fit that has a note, since one of its terms is collinear."""
    return lw.ols("y ~ x + I(2 * x) + v + g", data)


@pytest.mark.parametrize("kind", RESULTS)
def test_a_result_has_json_text_html_and_notes(fit, data, kind):
    result = RESULTS[kind](fit, data)
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert result.text() == repr(result)
    assert result._repr_html_().endswith(result.html())
    assert "<style" not in result.html()
    assert all(isinstance(note, str) for note in result.notes)
    for write in (result.text, result.html):
        assert ("Note: " in write()) == bool(result.notes)
        assert "Note: " not in write(notes=False)


@pytest.mark.parametrize("kind", ["summary", "explanation", "table"])
def test_a_fit_s_notes_reach_what_is_made_of_it(fit, data, kind):
    assert any("collinear" in note for note in RESULTS[kind](fit, data).notes)


@pytest.mark.parametrize("kind", PICTURES)
def test_a_picture_gives_svg_bytes(data, kind):
    svg = PICTURES[kind](lw.ols("y ~ x + g", data), data, title="A <title>").svg()
    assert "A <title>" in ElementTree.fromstring(svg).itertext()


def test_the_bytes_are_those_of_the_saved_file(schools, tmp_path):
    schools.plot(path=tmp_path / "fit.svg")
    assert schools.plot().svg() == (tmp_path / "fit.svg").read_bytes()
