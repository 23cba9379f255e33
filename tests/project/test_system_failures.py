"""Forks, closed pipes, full disks and no memory."""

import subprocess
import sys

import pytest

import leastwise as lw

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs fork, /dev/full and resource limits")
COMMAND = [sys.executable, "-m", "leastwise"]
FORK = """
import multiprocessing, sys, pandas as pd, leastwise as lw
data = pd.DataFrame({"y": [1.0, 3, 2, 5, 4, 7], "x": range(6), "g": list("aabbcc")})
def job(options):
    try:
        return round(lw.ols(data=data, **options).coef["x"], 6)
    except lw.LeastwiseError as refusal:
        return "spawn" in str(refusal)
jobs = [{"formula": "y ~ x", "where": "x >= 0"}, {"formula": "y ~ x + g"}, {"formula": "y ~ x", "cluster": "x"}]
for _ in range(2):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        print(pool.map_async(job, jobs).get(60))
    print([job(options) for options in jobs])
    lw.example("caschool").sort("str")
def predict(rows):
    try:
        return len(lw.ols("y ~ x", data).predict(pd.DataFrame({"x": [1.0] * rows})))
    except lw.LeastwiseError as refusal:
        return "spawn" in str(refusal)
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.map_async(predict, [10, 100_000]).get(60))
"""


@pytest.fixture
def predict(tmp_path):
    (tmp_path / "d.csv").write_text("y,x\n" + "".join(f"{i % 7},{i}\n" for i in range(50_000)))
    lw.ols("y ~ x", tmp_path / "d.csv").save(tmp_path / "m.json")
    return [*COMMAND, "predict", tmp_path / "m.json", tmp_path / "d.csv"]


def fails(words, command, status, **streams):
    done = subprocess.run(command, stderr=subprocess.PIPE, text=True, **streams)
    assert (done.returncode, done.stderr.count("\n")) == (status, 1), done.stderr
    assert words in done.stderr


def test_a_forked_child_answers_or_refuses():
    printed = subprocess.check_output([sys.executable, "-c", FORK], text=True).splitlines()
    right = "[1.028571, 2.666667, 1.028571]"
    assert printed == [right, right, "[1.028571, True, True]", right, "[10, 100000]"]


def test_a_closed_pipe_ends_the_command_quietly(predict):
    with subprocess.Popen(predict, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""


def test_a_full_disk_under_standard_output(predict):
    with open("/dev/full", "w") as full:
        for command in (predict, [*COMMAND, "ols", "y ~ x", predict[-1]]):
            fails("No space left", command, 1, stdout=full)


def test_no_room_for_a_file(predict, tmp_path):
    limited = ["sh", "-c", 'ulimit -f 16; exec "$@"', "sh"]
    (output := tmp_path / "out.parquet").write_text("old")
    fails("Cannot write", [*limited, *predict, "-o", output], 2)
    assert output.read_text() == "old"
    fails("TMPDIR", [*limited, *COMMAND, "ols", "y ~ x", "-"], 2, input=predict[-1].read_text())


@pytest.mark.parametrize("name", ["table.docx", "table.tex", "out.csv"])
def test_no_room_for_a_table(name, predict, tmp_path):
    command = predict if name == "out.csv" else [*COMMAND, "table", predict[-2]]
    fails("Cannot write", ["sh", "-c", 'ulimit -f 0; exec "$@"', "sh", *command, "-o", tmp_path / name], 2)
    assert not (tmp_path / name).exists()


def test_no_memory(tmp_path):
    (tmp_path / "d.csv").write_text("y,g\n" + "".join(f"{i % 7},g{i % 4500}\n" for i in range(13_500)))
    program = """if True:
        import resource, leastwise.cli
        str(leastwise.ols("testscr ~ county", "example:caschool"))
        size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (size + 250 * 2**20,) * 2)
        leastwise.cli.run()"""
    command = ["env", "MALLOC_ARENA_MAX=1", sys.executable, "-c", program, "ols", "y ~ g", tmp_path / "d.csv"]
    fails("not enough memory", [*command, "--threads", "1"], 1)
