"""Cutting a text file for several workers, against the reading of the whole."""

import numpy as np
import pytest
from sources.tables import levels, numbers, opened

from leastwise.errors import LeastwiseError
from leastwise.sources.dask import windows

distributed = pytest.importorskip("distributed")

CELLS = ['12" pipe', "plain", '"one\ntwo\nthree"', '"he said ""no""\nand left"', '"\n' + "long\n" * 150 + '"', "5'11\""]


@pytest.fixture(scope="module")
def client():
    with distributed.Client(processes=False, n_workers=1, dashboard_address=None, set_as_default=False) as client:
        yield client


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("title", ["", 'Sales of 12" pipe\n\n'])
def test_stray_quotes_do_not_move_a_cut_into_a_quoted_cell(client, saved, monkeypatch, title, line_end):
    monkeypatch.setattr(windows, "PART_BYTES", 600)
    cells = np.random.default_rng(1).choice(CELLS, 150, p=[0.2, 0.2, 0.3, 0.2, 0.02, 0.08])
    text = title + "y,remark,x\n" + "".join(f"{row},{cell},{row % 7}\n" for row, cell in enumerate(cells))
    path = saved(text.replace("\n", line_end))
    table = opened(path, "y", keys="remark", scheduler=client)
    assert len(table.store.parts) > 4
    assert numbers(table, "y") == list(range(150))
    if line_end == "\n":
        assert levels(table, "remark") == levels(opened(path, keys="remark"), "remark")
    line = text[: text.index("\n140,")].count("\n") + 2
    with pytest.raises(LeastwiseError, match=f"'abc' at line {line}"):
        opened(saved(text.replace("\n140,", "\nabc,")), "y", scheduler=client)
