"""Results that leave the process: what they must still do, and what they must not carry."""

import pickle
import subprocess
import sys
from copy import deepcopy
from dataclasses import replace

import pytest

import leastwise as lw
from leastwise.notes import Private, note

PRINT = """
import pickle, sys
print(repr(pickle.load(sys.stdin.buffer)))
"""
RESULTS = {
    "test": lambda fit: fit.test("str = 1"),
    "slopes": lambda fit: fit.slopes(),
    "checks": lambda fit: fit.check(),
    "table": lw.table,
    "explanation": lambda fit: fit.explain(),
    "description": lambda fit: lw.describe("example:anscombe"),
    "design": lambda fit: fit.simulate(reps=20, seed=1),
    "scenario": lambda fit: lw.simulate("measurement-error", reps=20, seed=1, effects=[0, 1]),
    "function": lambda fit: lw.simulate(lambda rng, n: {"x": rng.normal(size=n), "y": rng.normal(size=n)}, reps=20),
}


@pytest.mark.parametrize("kind", RESULTS)
def test_an_unpickled_result_prints_in_a_fresh_process(schools, kind):
    result = RESULTS[kind](schools)
    command = [sys.executable, "-X", "utf8", "-c", PRINT]
    done = subprocess.run(command, input=pickle.dumps(result), capture_output=True, check=True)
    assert done.stdout.decode().splitlines() == repr(result).splitlines()


def test_an_unpickled_test_plots_in_a_fresh_process(schools):
    test = schools.test("str = 1")
    code = "import pickle, sys; sys.stdout.buffer.write(pickle.load(sys.stdin.buffer).plot().svg())"
    done = subprocess.run([sys.executable, "-c", code], input=pickle.dumps(test), capture_output=True, check=True)
    assert b"Test of str = 1" in done.stdout


def test_registering_the_presenter_loads_no_numerical_library():
    code = "import sys, leastwise; assert not {'numpy', 'polars', 'leastwise.model.results'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_an_unpickled_simulation_keeps_its_numbers_and_says_that_it_has_no_samples():
    result = lw.simulate("measurement-error", reps=20, seed=1)
    received = pickle.loads(pickle.dumps(result))
    assert received.draws().equals(result.draws())
    assert len(received.plot().axes) == len(result.plot().axes) - 1
    with pytest.raises(lw.LeastwiseError, match="Run it again with the same seed"):
        received.sample()
    assert deepcopy(result).sample().equals(result.sample())


def test_a_table_holds_only_the_public_form_of_each_note(schools):
    private = note("leverage", "Look at {row}.", row=Private("row 'Zq'", "one row"))
    on_test = note("test of leverage one", "No F because of {row}.", row=Private("row 'Zq'", "one row"))
    model, summary = replace(schools.model), schools.summary()
    vars(model)["summary"] = replace(summary, notes=(private,), f_test=replace(summary.f_test, notes=(on_test,)))
    table = lw.table([lw.Fit(model), schools])
    assert "(1): Look at one row." in repr(table)
    assert "Zq" not in f"{table!r} {table._repr_html_()} {table.to_dict()} {pickle.dumps(table)}"
