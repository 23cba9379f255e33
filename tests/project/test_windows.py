"""What Windows does differently, as far as it can be brought about elsewhere."""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import polars as pl
import psutil
import pytest
from naive import close
from typer.testing import CliRunner

import leastwise as lw
from leastwise.absorb import sorting
from leastwise.cli import app
from leastwise.inference import call_spelling, call_text
from leastwise.options.parsing import split_cells
from leastwise.sources import store

ROOT = Path(__file__).parents[2]
# Words that cmd and a POSIX shell read alike, with < and > only before a file's name.
PORTABLE = re.compile(r'(?:[\w@+=:,./ -]|"[^"$`\\%]*"|[<>] (?!/))*')
SCHOOLS = ["testscr ~ str", "example:caschool"]


def shell(*arguments, before="", cwd=None, **variables):
    program = f"{before}\nfrom leastwise.__main__ import main\nmain()"
    command = [sys.executable, "-c", program, *arguments]
    return subprocess.run(command, capture_output=True, cwd=cwd, env=os.environ | variables)


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def examples(text):
    """Each line of an sh block, and each call or option elsewhere. A bash block's other lines are for bash alone."""
    lines = "".join(re.findall(r"^```sh\n(.*?)^```", text, re.MULTILINE | re.DOTALL)).splitlines()
    lines += re.findall(r'^ *(leastwise [a-z-]+ ".*)', text, re.MULTILINE)
    return lines + re.findall(r"`((?:leastwise |--[a-z])[^`\[\n]*)`", text)


def test_the_examples_in_the_docs_and_the_help_suit_cmd():
    texts = [page.read_text("utf-8") for page in (ROOT / "README.md", *(ROOT / "docs").rglob("*.md"))]
    texts += [run("--help"), *(run(command.name, "--help") for command in app.registered_commands)]
    found = [line for text in texts for line in examples(text)]
    assert len(found) > 40
    assert [line for line in found if not PORTABLE.fullmatch(line)] == []


@pytest.mark.parametrize("line", ["a 'y ~ x'", "a y~x^2", "a y~x|g", "a \\", "a $b", "a # b", "a > /dev/null", "a 5%"])
def test_what_does_not_suit_cmd_is_caught(line):
    assert not PORTABLE.fullmatch(*examples(f"```sh\n{line}\n```"))


@pytest.mark.parametrize("platform", ["linux", "win32"])
def test_a_printed_call_suits_every_shell(platform, monkeypatch):
    monkeypatch.setattr(call_spelling, "sys", SimpleNamespace(platform=platform))
    fit = lw.ols(
        'wage ~ age^2 + C(gender, ref="male") | sector', "example:cps1985", where='region != "south" & age > 20'
    )
    call = call_text.Replication(fit.model, shell=True).fit()
    assert PORTABLE.fullmatch(call), call
    again = json.loads(run(*shlex.split(call)[1:], "--json"))["coefficients"]
    close([row["estimate"] for row in again.values()], fit.coef)


@pytest.mark.parametrize(
    ("word", "for_cmd"),
    [
        ("y ~ `GDP (US$)`", '"y ~ `GDP (US$)`"'),
        ("C:\\My data\\", '"C:\\My data\\\\"'),
        ('name == "O\'Hara & Co"', '"name == ""O\'Hara & Co"""'),
        ("growth%", '"growth%"'),
    ],
)
def test_other_words_are_quoted_for_the_system(word, for_cmd, monkeypatch):
    assert subprocess.check_output(["sh", "-c", f"printf %s {call_spelling.shell_word(word)}"], text=True) == word
    monkeypatch.setattr(call_spelling, "sys", SimpleNamespace(platform="win32"))
    assert call_spelling.shell_word(word) == for_cmd


def test_a_value_with_a_comma_takes_either_quotes():
    assert split_cells("'Paris, TX', 'Rome'") == split_cells('"Paris, TX",Rome') == ["Paris, TX", "Rome"]
    assert split_cells("'s-Hertogenbosch,O'Hara") == ["'s-Hertogenbosch", "O'Hara"]


def test_patterns_are_not_expanded_on_the_way_in(tmp_path):
    for name in ("1.csv", "2.csv"):
        (tmp_path / name).write_text("y,a,b\n" + "".join(f"{i % 4},{i},{i % 3}\n" for i in range(9)))
    (tmp_path / "y~a and b").touch()
    on_windows = """if True:
        import os, sys, types, typer.core
        typer.core.os = types.SimpleNamespace(**vars(os) | {"name": "nt"})"""
    done = shell("ols", "y~a*b", "*.csv", "--json", before=on_windows, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["n"] == 18


@pytest.mark.parametrize(
    ("encoding", "expected"),
    [("cp1252", "Bell–McCaffrey.*größe.*R²"), ("cp437", "Bell-McCaffrey.*größe.*R²"), ("ascii", r"gr\\xf6\\xdfe.*R2 ")],
)
def test_a_legacy_code_page(encoding, expected, tmp_path):
    (path := tmp_path / "d.csv").write_text("y,größe,人\n1,1,0\n3,2,1\n2,3,1\n5,4,0\n4,6,1\n", "utf-8")
    text, as_json, refusal = (
        shell("ols", formula, path, *more, PYTHONIOENCODING=encoding)
        for formula, *more in (["y ~ ."], ["y ~ .", "--json"], ["y ~ 入"])
    )
    assert re.search(expected, text.stdout.decode(encoding), re.DOTALL)
    assert list(json.loads(as_json.stdout.decode("ascii"))["coefficients"]) == ["Intercept", "größe", "人"]
    assert (refusal.returncode, rb"\u5165" in refusal.stderr) == (2, True)


@pytest.mark.parametrize(
    "command", [["check", *SCHOOLS], ["explain", *SCHOOLS], ["simulate", "nonlinearity", "--help"]]
)
def test_our_own_symbols_have_plain_forms(command):
    done = shell(*command, PYTHONIOENCODING="ascii")
    assert (done.returncode, b"\\" in done.stdout + done.stderr) == (0, False)


def test_a_report_needs_nothing_of_unix_nor_a_default_encoding(tmp_path):
    without = """if True:
        import os, sys, warnings
        del os.fork, os.register_at_fork, os.sched_getaffinity
        sys.modules["resource"] = None
        warnings.filterwarnings("error", category=EncodingWarning, module="leastwise")"""
    done = shell("report", *SCHOOLS, "-o", "r.html", before=without, cwd=tmp_path, PYTHONWARNDEFAULTENCODING="1")
    assert done.returncode == 0, done.stderr
    assert "R²" in (tmp_path / "r.html").read_text("utf-8")


@pytest.mark.parametrize("ending", ["csv", "parquet", "arrow", "xlsx", "dta"])
def test_temporary_files_that_are_wrappers(ending, tmp_path, monkeypatch):
    guns, path, formula = (
        lw.example("guns").fill_null(2000),
        tmp_path / f"guns.{ending}",
        "violent ~ I(year > first) | state + year",
    )
    writers = {"csv": guns.write_csv, "parquet": guns.write_parquet, "arrow": guns.write_ipc, "xlsx": guns.write_excel}
    writers.get(ending, guns.to_pandas().to_stata)(path)
    expected = lw.ols(formula, guns, cluster="state")
    monkeypatch.setattr(tempfile, "TemporaryFile", tempfile.NamedTemporaryFile)
    for module in (store, sorting):
        monkeypatch.setattr(module, "HELD_BYTES", 0)
    with path.open() as piped:
        monkeypatch.setattr(sys, "stdin", piped)
        close(lw.ols(formula, "-", cluster="state").se, expected.se)


def test_a_file_is_closed_before_it_replaces_another(tmp_path, monkeypatch):
    replace, held = os.replace, {}

    def watched(source, target):
        process = psutil.Process()
        paths = {Path(file.path) for file in (*process.open_files(), *process.memory_maps())}
        held[target.name] = paths & {source, target}
        replace(source, target)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "replace", watched)
    for _ in range(2):
        run("ols", *SCHOOLS, "--save", "m.json")
        run("predict", "m.json", SCHOOLS[1], "-o", "p.parquet")
        run("predict", "m.json", SCHOOLS[1], "-o", "p.csv")
        run("table", "m.json", "-o", "t.docx")
        run("plot", *SCHOOLS, "-o", "p.pdf")
    assert held == {name: set() for name in ("m.json", "p.parquet", "p.csv", "t.docx", "p.pdf")}
    assert pl.read_parquet("p.parquet").height == 420
