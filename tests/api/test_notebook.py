"""The starter notebook, and how plots and refusals show, in a real Jupyter kernel."""

import base64
import io
import os
from pathlib import Path

import nbformat
import pytest
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpecManager
from matplotlib.image import imread
from nbclient import NotebookClient

STARTER = Path(__file__).parents[2] / "docs" / "starter.ipynb"
# They run in this order, so the first meets a kernel that has not yet loaded pyplot.
CELLS = {
    "first of all": "import leastwise as lw\nfit = lw.ols('testscr ~ str', 'example:caschool')\nfit.plot()\nx = 1",
    "last": "fit.plot()",
    "not last": "figure = fit.plot()",
    "again": "figure",
    "saved": "fit.plot(path='saved.png')",
    "shown": "fit.plot().show()",
    "a test": "fit.test('str = 0').plot()",
    "pyplot": "import matplotlib.pyplot as plt\nfigure = fit.plot()\nplt.title('Mine')\nplt.savefig('mine.svg')",
    "joined": "fit.plot(ax=fit.plot().axes[0], label='again')",
    "own axes": "_, (left, right) = plt.subplots(1, 2)\nfit.plot(ax=left)\nfit.plot('qq', ax=right)",
    "own axes, not last": "fit.plot(ax=plt.gca())\nx = 1",
    "pyplot alone": "plt.plot([1, 2]);",
}
OTHERS = {
    "three": "fit.plot('diagnostics')\nfit.plot()\nfit.plot('qq')",
    "report": "fit.report('report.html')",
    "title": "print(figure.axes[0].title.get_text(), figure.axes[0].get_title('left'), plt.get_fignums())",
    "refusal": "lw.ols('testscr ~ sttr', 'example:caschool')",
}


def run(notebook, folder):
    # With no folders to search, the kernel is this Python, whatever else the machine has registered.
    manager = AsyncKernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    client = NotebookClient(notebook, manager, timeout=180, allow_errors=True)
    environment = {name: value for name, value in os.environ.items() if name != "MPLBACKEND"}
    client.execute(cwd=str(folder), env=environment | {"IPYTHONDIR": str(folder)}, cleanup_kc=True)
    return [cell.outputs for cell in notebook.cells if cell.cell_type == "code"]


def pictures(outputs):
    return [output.data["image/png"] for output in outputs if "image/png" in output.get("data", ())]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("notebook")


@pytest.fixture(scope="module")
def shown(folder):
    cells = CELLS | OTHERS
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells.values())))
    return dict(zip(cells, run(notebook, folder), strict=True))


def test_the_starter_is_stored_bare_and_each_cell_shows_one_result(tmp_path):
    notebook = nbformat.read(STARTER, 4)
    nbformat.validate(notebook)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)
    for outputs in run(notebook, tmp_path):
        assert len(outputs) == 1, outputs
        assert {"text/html", "image/png"} & set(outputs[0].get("data", ())), outputs


@pytest.mark.parametrize("cell", CELLS)
def test_a_plot_shows_once(shown, cell):
    assert len(pictures(shown[cell])) == len(shown[cell]) == 1


def test_plots_show_in_the_order_drawn(shown):
    panels, line, _ = pictures(shown["three"])
    assert [line] == pictures(shown["last"])
    assert len(imread(io.BytesIO(base64.b64decode(panels)))) > 600


def test_a_report_shows_none_of_its_plots(shown):
    assert not shown["report"]


def test_pyplot_reaches_the_plot_and_its_title_replaces_ours(shown, folder):
    saved = (folder / "mine.svg").read_text("utf-8")
    assert ("Mine" in saved, "fitted line" in saved, "testscr against str" in saved) == (True, True, False)
    assert pictures(shown["pyplot"]) != pictures(shown["last"])
    assert shown["title"][0].text == " Mine []\n"


def test_a_refusal_shows_its_sentence_alone(shown):
    (error,) = shown["refusal"]
    assert error.traceback == ["LeastwiseError: There is no column 'sttr' in the data. Did you mean 'str'?"]
