"""A table as a Word document, with rules and real decimal tabs."""

import io
from pathlib import Path
from typing import Any

import docx
from docx.enum.section import WD_ORIENT
from docx.enum.table import WD_CELL_VERTICAL_ALIGNMENT, WD_TABLE_ALIGNMENT
from docx.enum.text import WD_ALIGN_PARAGRAPH, WD_TAB_ALIGNMENT
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.shared import Inches, Pt

from leastwise.output.page import width
from leastwise.output.tables.layout import Cell, Layout

_SIZE = 10.5  # points
_LETTER, _MARGINS = 0.53, 1.3  # in units of the type size: a digit's width, and a cell's two margins
_WIDEST = 34  # letters, past which a text wraps
_UPRIGHT, _SIDEWAYS = 6.5 * 72, 9 * 72  # the room on a page, in points


def _rule(properties: Any, tag: str, sides: dict[str, int]) -> None:
    borders = OxmlElement(tag)
    for side, eighths in sides.items():
        borders.append(
            OxmlElement(f"w:{side}", {qn("w:val"): "single", qn("w:sz"): str(eighths), qn("w:color"): "auto"})
        )
    properties.insert_element_before(borders, "w:jc")  # Word insists on the schema's order.


def _write(paragraph: Any, cell: Cell, point: float) -> None:
    if cell.numeric:
        paragraph.paragraph_format.tab_stops.add_tab_stop(Pt(point), WD_TAB_ALIGNMENT.DECIMAL)
        paragraph.add_run(cell.text + cell.stars)
    else:
        paragraph.alignment = WD_ALIGN_PARAGRAPH.CENTER
        paragraph.add_run(cell.text)


def write(layout: Layout, path: Path) -> None:
    halves = [[cell.halves() for cell in column if cell.numeric] for column in layout.columns]
    sides = [[max((len(pair[side]) for pair in column), default=0) for side in (0, 1)] for column in halves]
    letters = [min(max(width(row.label) for row in layout.rows), _WIDEST)]
    for column, (left, right) in zip(layout.columns, sides, strict=True):
        letters.append(max(left + right, min(max(width(cell.text) for cell in column), _WIDEST - 10)))
    for span in (span for spans in layout.spans for span in spans):
        for at in range(span.start + 1, span.stop + 1):
            letters[at] = max(letters[at], min(width(span.text) // span.size + 1, _WIDEST // 2))
    letters = [count + 1 for count in letters]  # A number must not wrap where a wider typeface stands in.
    ems = [count * _LETTER + _MARGINS for count in letters]

    document = docx.Document()
    section, normal = document.sections[0], document.styles["Normal"]
    section.left_margin = section.right_margin = Inches(1)
    sideways = sum(ems) * 9 > _UPRIGHT
    if sideways:
        section.orientation = WD_ORIENT.LANDSCAPE
        section.page_width, section.page_height = section.page_height, section.page_width
    size = max(min(_SIZE, int(2 * (_SIDEWAYS if sideways else _UPRIGHT) / sum(ems)) / 2), 6)
    normal.font.name, normal.font.size = "Times New Roman", Pt(size)
    normal.paragraph_format.space_before = normal.paragraph_format.space_after = Pt(1)
    normal.paragraph_format.line_spacing = 1
    document.core_properties.author = document.core_properties.comments = ""
    document.core_properties.title = layout.title[:255]

    table = document.add_table(0, len(ems))
    table.autofit, table.alignment = False, WD_TABLE_ALIGNMENT.CENTER
    for grid, em in zip(table.columns, ems, strict=True):
        grid.width = Pt(em * size)

    def across(text: str) -> Any:
        cells = table.add_row().cells
        return cells[0].merge(cells[-1]).paragraphs[0].add_run(text).font

    if layout.title:
        across(layout.title).bold = True
    for spans in layout.spans:
        cells = table.add_row().cells
        for span in spans:
            target = cells[span.start + 1].merge(cells[span.stop])
            _write(target.paragraphs[0], Cell(span.text), 0)
            if span.text.strip():  # The paragraph's own rule stops short of its neighbour's.
                _rule(target.paragraphs[0]._p.get_or_add_pPr(), "w:pBdr", {"bottom": 4})
    # The decimal point of each column, placed so that its numbers are centred as a block.
    points = [(n + left - right) / 2 * _LETTER * size for n, (left, right) in zip(letters[1:], sides, strict=True)]
    for row in layout.rows:
        first, *others = table.add_row().cells
        first.paragraphs[0].add_run(row.label)
        first.paragraphs[0].paragraph_format.keep_with_next = bool(row.label) or None
        for target, cell, point in zip(others, row.cells, points, strict=True):
            _write(target.paragraphs[0], cell, point)
    rows = table.rows[bool(layout.title) :]
    head = len(layout.spans) + 1
    rules = {0: {"top": 12}, head: {"top": 4}, head + len(layout.body): {"top": 4}}
    rules[len(rows) - 1] = rules.get(len(rows) - 1, {}) | {"bottom": 12}
    for index, ruled in enumerate(rows):
        for target in (cell.get_or_add_tcPr() for cell in ruled._tr.tc_lst):
            if index in rules:
                _rule(target, "w:tcBorders", rules[index])
            # Beside a label that wraps, an estimate then stays next to its standard error.
            target.vAlign_val = WD_CELL_VERTICAL_ALIGNMENT.BOTTOM
    for repeated in table.rows[: bool(layout.title) + head]:
        repeated._tr.get_or_add_trPr().append(OxmlElement("w:tblHeader"))
    for note in layout.notes:
        across(note).size = Pt(size - 1.5)
    document.add_paragraph()
    # If python-docx fails to write a file, it leaves its archive open, and that prints a traceback later.
    document.save(archive := io.BytesIO())
    path.write_bytes(archive.getvalue())
