"""Names that were typed above an agency's own header of years."""

import pytest
import xlsxwriter
from sources.tables import note, opened

NAMES = ["land", "a", "b", "c"]
LARGE = [[f"Land {row}", 30_000 + row, 31_000 + row, 32_500 + row] for row in range(8)]
LIKE_YEARS = [[f"Land {row}", 1950 + row, 1990 - row, 2040 + 2 * row] for row in range(8)]


@pytest.fixture(params=["csv", "xlsx"])
def written(request, tmp_path):
    def write(rows):
        path = tmp_path / f"data.{request.param}"
        if request.param == "csv":
            path.write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
            return path
        with xlsxwriter.Workbook(path) as book:
            sheet = book.add_worksheet()
            for at, row in enumerate(rows):
                sheet.write_row(at, 0, row)
        return path

    return write


@pytest.mark.parametrize(
    ("head", "body"),
    [
        ([NAMES, ["Member", 2010, 2011, 2012]], LARGE),
        ([NAMES, ["GEO/TIME", "2000", "2015", "2019"]], LARGE),
        ([NAMES, ["Unit", "in euros", "in euros", "in euros"], ["", 2020, 2015, 2010]], LARGE),
        ([NAMES, ["", 2010, 2011, 2012], ["Unit", "in euros", "in euros", "in euros"]], LARGE),
        ([["land", "kcal90", "kcal_2005", "kcal07"], ["Member", 1990, 2005, 2007]], LIKE_YEARS),
    ],
)
def test_a_second_header_of_years_is_skipped(written, head, body):
    table = opened(written([*head, *body]), [head[0][1]])
    assert table.size == len(body)
    assert "labels below the header" in note(table)


@pytest.mark.parametrize(
    "rows",
    [
        [NAMES, ["Land", 2010, 2011, 2012], *LIKE_YEARS],
        [NAMES, ["Tonga", 1987, 2040, 2011], *LARGE],
        [["year", "a"], *([2000 + row, 2001 + row] for row in range(8))],
        [["land", "a"], ["Tonga", 2010], *(row[:2] for row in LARGE)],
    ],
)
def test_a_first_row_of_numbers_that_could_be_years_is_data(written, rows):
    assert opened(written(rows), "a").size == len(rows) - 1
