"""A table as a Word document, with rules and real decimal tabs."""

import io
from collections.abc import Sequence
from typing import Any

import docx
from docx.enum.section import WD_ORIENT
from docx.enum.table import WD_CELL_VERTICAL_ALIGNMENT, WD_TABLE_ALIGNMENT
from docx.enum.text import WD_ALIGN_PARAGRAPH, WD_TAB_ALIGNMENT
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.shared import Inches, Pt

from leastwise.output.spacing import width
from leastwise.output.tables.layout import Cell, ColumnSpan, Row, TableLayout

# Sizes of type, in points. A wide table takes smaller type, and turns the page once that would be under the second.
_LARGEST_TYPE = 10.5
_SMALLEST_UPRIGHT_TYPE = 9
_SMALLEST_TYPE = 6
_NOTES_SMALLER_BY = 1.5
# The room on a page, in points.
_UPRIGHT_ROOM = 6.5 * 72
_SIDEWAYS_ROOM = 9 * 72
# Widths in ems, which are units of the type's size.
_DIGIT_WIDTH = 0.53
_CELL_MARGINS = 1.3  # both together
# The letters past which a text wraps.
_LONGEST_LABEL = 34
_LONGEST_CELL = 24
_LONGEST_SPAN = 17  # for each of its columns
# Rules, in eighths of a point.
_THIN = 4
_THICK = 12
_LONGEST_PROPERTY = 255  # characters, which is all that a document's property may hold


def _letters_by_column(layout: TableLayout) -> list[int]:
    """Return how many letters each column has room for, the labels' first."""
    letters = []
    for column, aligner in zip(layout.columns, layout.aligners(), strict=True):
        longest_text = min(max(width(cell.text) for cell in column), _LONGEST_CELL)
        letters.append(max(aligner.width_before + aligner.width_after, longest_text))
    for spans in layout.spans:
        for span in spans:
            for_each = min(width(span.text) // span.size + 1, _LONGEST_SPAN)
            for index in range(span.start, span.stop):
                letters[index] = max(letters[index], for_each)
    longest_label = min(max(width(row.label) for row in layout.rows if not row.is_title), _LONGEST_LABEL)
    # One is to spare, since a number must not wrap where a wider typeface stands in.
    return [count + 1 for count in (longest_label, *letters)]


def _set_up_page(document: Any, table_ems: float) -> float:
    """Set the margins, the orientation and the type for a table this wide, and return the type's size."""
    section = document.sections[0]
    section.left_margin = section.right_margin = Inches(1)
    room = _UPRIGHT_ROOM
    if table_ems * _SMALLEST_UPRIGHT_TYPE > _UPRIGHT_ROOM:
        room = _SIDEWAYS_ROOM
        section.orientation = WD_ORIENT.LANDSCAPE
        long_side = section.page_height
        section.page_height = section.page_width
        section.page_width = long_side
    fitting = int(2 * room / table_ems) / 2  # Word counts half points.
    size = max(min(_LARGEST_TYPE, fitting), _SMALLEST_TYPE)

    normal = document.styles["Normal"]
    normal.font.name = "Times New Roman"
    normal.font.size = Pt(size)
    normal.paragraph_format.space_before = normal.paragraph_format.space_after = Pt(1)
    normal.paragraph_format.line_spacing = 1
    return size


def _add_borders(properties: Any, tag: str, sides: dict[str, int]) -> None:
    """Rule some sides of a cell or a paragraph, given its XML properties and each side's thickness."""
    borders = OxmlElement(tag)
    for side, eighths in sides.items():
        look = {qn("w:val"): "single", qn("w:sz"): str(eighths), qn("w:color"): "auto"}
        borders.append(OxmlElement(f"w:{side}", look))
    properties.insert_element_before(borders, "w:jc")  # Word insists on the schema's order.


def _fill(paragraph: Any, cell: Cell, point: float) -> None:
    """Write a cell: a number with its decimal point `point` points from the left, or else centred text."""
    if cell.is_number:
        paragraph.paragraph_format.tab_stops.add_tab_stop(Pt(point), WD_TAB_ALIGNMENT.DECIMAL)
        paragraph.add_run(cell.text + cell.stars)
    else:
        paragraph.alignment = WD_ALIGN_PARAGRAPH.CENTER
        paragraph.add_run(cell.text)


def _add_full_row(table: Any, text: str) -> Any:
    """Add a row of one cell across the whole table, and return its font."""
    cells = table.add_row().cells
    merged = cells[0].merge(cells[-1])
    return merged.paragraphs[0].add_run(text).font


def _add_span_row(table: Any, spans: Sequence[ColumnSpan]) -> None:
    """Add a row of headings that each lie over several columns."""
    _, *cells = table.add_row().cells
    for span in spans:
        paragraph = cells[span.start].merge(cells[span.stop - 1]).paragraphs[0]
        _fill(paragraph, Cell(span.text), 0)
        if not span.is_blank:  # A paragraph's rule, unlike a cell's, stops short of its neighbour's.
            _add_borders(paragraph._p.get_or_add_pPr(), "w:pBdr", {"bottom": _THIN})


def _add_row(table: Any, row: Row, points: Sequence[float]) -> None:
    """Add a row. `points` has the place of each column's decimal point."""
    if row.is_title:
        _add_full_row(table, row.label).italic = True
        return
    first, *others = table.add_row().cells
    label = first.paragraphs[0]
    label.add_run(row.label)
    label.paragraph_format.keep_with_next = True if row.label else None  # No page ends between it and what is below.
    for target, cell, point in zip(others, row.cells, points, strict=True):
        _fill(target.paragraphs[0], cell, point)


def _finish_rows(table: Any, layout: TableLayout) -> None:
    """Rule off the head, each panel and the foot, and have the head repeat on each page. The notes come after this."""
    head_start = 1 if layout.title else 0
    body_start = head_start + len(layout.spans) + 1
    rules = {body_start + position: {"top": _THIN} for position in layout.rules}
    rules[head_start] = {"top": _THICK}
    rules.setdefault(len(table.rows) - 1, {})["bottom"] = _THICK

    for index, row in enumerate(table.rows[head_start:], start=head_start):
        for cell in row._tr.tc_lst:
            properties = cell.get_or_add_tcPr()
            if index in rules:
                _add_borders(properties, "w:tcBorders", rules[index])
            # Beside a label that wraps, an estimate then stays next to its standard error.
            properties.vAlign_val = WD_CELL_VERTICAL_ALIGNMENT.BOTTOM
    for row in table.rows[:body_start]:
        row._tr.get_or_add_trPr().append(OxmlElement("w:tblHeader"))


def document_bytes(layout: TableLayout) -> bytes:
    """Return a document that holds the table alone."""
    letters = _letters_by_column(layout)
    ems = [count * _DIGIT_WIDTH + _CELL_MARGINS for count in letters]
    document = docx.Document()
    document.core_properties.author = document.core_properties.comments = ""
    document.core_properties.title = layout.title[:_LONGEST_PROPERTY]
    size = _set_up_page(document, sum(ems))

    table = document.add_table(0, len(ems))
    table.autofit = False
    table.alignment = WD_TABLE_ALIGNMENT.CENTER
    for column, column_ems in zip(table.columns, ems, strict=True):
        column.width = Pt(column_ems * size)
    # Each column's decimal point is placed so that its numbers are centred as a block.
    points = [
        (count + aligner.width_before - aligner.width_after) / 2 * _DIGIT_WIDTH * size
        for count, aligner in zip(letters[1:], layout.aligners(), strict=True)
    ]

    if layout.title:
        _add_full_row(table, layout.title).bold = True
    for spans in layout.spans:
        _add_span_row(table, spans)
    for row in layout.rows:
        _add_row(table, row, points)
    _finish_rows(table, layout)
    for note in layout.notes:
        _add_full_row(table, note).size = Pt(size - _NOTES_SMALLER_BY)
    document.add_paragraph()

    archive = io.BytesIO()
    document.save(archive)
    return archive.getvalue()
