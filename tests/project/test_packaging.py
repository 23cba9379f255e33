"""Installed outside the checkout, from a wheel or a git URL, with or without a compiler, the command runs."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

import leastwise as lw

ROOT = Path(__file__).parents[2]


def run(*words, cwd=None, **variables):
    environment = {name: value for name, value in os.environ.items() if name not in ("LEASTWISE_KERNEL", "PYTHONPATH")}
    environment |= variables
    done = subprocess.run(list(map(str, words)), cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def source(tmp_path):
    copy = tmp_path / "source"
    shutil.copytree(ROOT / "src", copy / "src", ignore=shutil.ignore_patterns("*.so", "*.egg-info", "__pycache__"))
    for name in ("pyproject.toml", "setup.py", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, copy)
    return copy


def installed(requirement, folder, **variables):
    """A new environment that borrows this one's dependencies, but not its leastwise."""
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    python = folder / "bin" / "python"
    run(sys.executable, "-m", "pip", "--python", python, "install", "-q", "--no-deps", requirement, **variables)
    packages = run(python, "-c", "import sysconfig; print(sysconfig.get_path('purelib'))").strip()
    Path(packages, "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    assert packages in run(python, "-c", "import leastwise; print(leastwise.__file__)", cwd=folder)
    assert Path(packages, "leastwise", "py.typed").exists()
    command = folder / "bin" / "leastwise"
    assert "-2.2798 (0.5195)" in run(command, "ols", "testscr ~ str", "example:caschool", "--vcov", "HC1", cwd=folder)
    return command


def test_a_wheel_built_from_the_source_distribution(source, tmp_path):
    run(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", source)
    (wheel,) = (tmp_path / "dist").glob("*.whl")
    command = installed(wheel, tmp_path / "env")
    assert ("C kernel" in run(command, "--version")) == bool(shutil.which("cc"))
    run(command, "report", "testscr ~ str", "example:caschool", "-o", "report.html", cwd=tmp_path)
    assert "<style>" in (tmp_path / "report.html").read_text()


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_a_git_url_with_no_compiler(source, tmp_path):
    run("git", "init", "-q", cwd=source)
    run("git", "add", ".", cwd=source)
    run("git", "-c", "user.name=test", "-c", "user.email=test@example.org", "commit", "-qm", "Source", cwd=source)
    command = installed(f"git+{source.as_uri()}", tmp_path / "env", CC="no-such-compiler")
    assert run(command, "--version") == f"leastwise {lw.__version__}, BLAS only\n"


@pytest.mark.parametrize("compiler", ["msvc", "unix"], ids=["no Visual C++", "one that rejects the code"])
def test_a_compiler_that_fails_leaves_the_numpy_route(compiler, source, tmp_path):
    (source / "setup.cfg").write_text(f"[build_ext]\ncompiler = {compiler}\n")
    command = installed(source, tmp_path / "env", CC="false")
    assert run(command, "--version").endswith("BLAS only\n")
    assert "Absorbed: firm" in run(command, "ols", "invest ~ value | firm + year", "example:grunfeld")


def test_the_public_names_are_all_listed():
    public = {name for name in dir(lw) if callable(getattr(lw, name))}
    assert public == set(lw.__all__)


def test_a_fit_imports_nothing_heavy():
    code = "import sys, leastwise.cli, leastwise; leastwise.ols('y1 ~ x1', 'example:anscombe'); print(*sys.modules)"
    heavy = {"pandas", "matplotlib", "scipy.stats", "scipy.linalg", "dask", "docx", "jinja2", "rich", "pyarrow"}
    assert not heavy & set(run(sys.executable, "-c", code).split())
