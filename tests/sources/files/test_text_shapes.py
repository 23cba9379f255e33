"""Text files as people save them: separators, encodings, titles, footers and ragged rows."""

import bz2
import csv
import gzip
import io
import lzma
import random
import re

import pytest
from sources.tables import labels, levels, note, numbers, opened

from leastwise.errors import LeastwiseError
from leastwise.sources import open_table, read
from leastwise.sources.files.text.decoding import Decoder
from leastwise.sources.table import Request

CLEAN = "price,area,town\n3230.5,75.69,Bern\n4718.15,121.6,Zürich\n-4010,95.49,Genève\n4779.05,130,Bern\n"
HEADER, BODY = CLEAN.split("\n", 1)
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def each_line(change, text=CLEAN):
    return "".join(change(i, line) + "\n" for i, line in enumerate(text.splitlines()))


SAME = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", " "),
    "aligned": each_line(lambda i, line: "".join(f"{cell:>10}" for cell in line.split(",")) + "  "),
    "spaces and decimal commas": GERMAN.replace(";", "  "),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("3230", "3.230").replace("4010", "4.010"),
    "thousands spaces": GERMAN.replace("3230", "3\u202f230").replace("4010", "4\xa0010"),
    "thousands commas": CLEAN.replace("3230.5", '"3,230.5"').replace("-4010", '"-4,010"'),
    "quoted decimal commas": each_line(lambda i, line: '"' + line.replace(";", '","') + '"', GERMAN),
    "currency": CLEAN.replace("3230.5", '"$3,230.50"').replace("-4010", "-$4010"),
    "typographic minus": CLEAN.replace("-", "−"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "doubled cr": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.rstrip(),
    "bom": CLEAN.encode("utf-8-sig"),
    "cp1252": CLEAN.encode("cp1252"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16-le": CLEAN.encode("utf-16-le"),
    "utf-16-be": CLEAN.encode("utf-16-be"),
    "utf-16-be with bom": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "decomposed accents": CLEAN.replace("ü", "u\u0308"),
    "gzip": gzip.compress(CLEAN.encode()),
    "gzipped utf-16": gzip.compress(CLEAN.encode("utf-16")),
    "bzip2": bz2.compress(CLEAN.encode(), 1),
    "xz": lzma.compress(CLEAN.encode()),
    "padded": each_line(lambda i, line: " " + line.replace(",", " , ") + " "),
    "all quoted": each_line(lambda i, line: '"' + line.replace(",", '","') + '"'),
    "padded quotes": each_line(lambda i, line: '"' + line.replace(",", '" , "') + '"'),
    "title": "Sales, by town\n\n" + CLEAN,
    "title with the names": "price area town\n" + CLEAN,
    "title as wide as the table": "Sales, by town, in francs\n\n" + CLEAN,
    "title over decimal commas": "Sales, by town, in francs\n" + GERMAN,
    "padded title": "Sales,,\n,,\n" + CLEAN,
    "export details": "Exported,2024-01-31\nRows,4\n\n" + CLEAN,
    "group names": "Sale,,Place\n" + CLEAN,
    "long preamble": "# remark\n" * 300 + CLEAN,
    "comment with the names": "# town, area, price\n" + CLEAN,
    "comment with the names in words": "# area against price by town\n" + CLEAN.replace(",", " "),
    "comments among the rows": CLEAN.replace("Bern\n", 'Bern\n# new, "since" 2020\n#1,2,Thun\n').replace(
        "town\n", "town\n# a\n"
    ),
    "units": f"{HEADER}\nCHF,m2,\n{BODY}",
    "no units": f"{HEADER}\n-,-,\n{BODY}",
    "labels": f"{HEADER}\nWhat did it cost?,Floor area,Name of town\n{{QID1}},{{QID2}},{{QID3}}\n{BODY}",
    "sep line": "sep=;\n" + GERMAN,
    "fenced": f"```csv\n{CLEAN}```\n",
    "blank rows": CLEAN.replace("Bern\n", "Bern\n\n  \n,,\n").replace("town\n", "town\n\n"),
    "footer": CLEAN + ",,\nSource: land registry,,\n",
    "bare footer": CLEAN + "Source: land registry, Bern, 2nd floor, room A\nProvisional\n",
    "labelled footer": CLEAN + "\nRows:,4,\n",
    "trailing separators": each_line(lambda i, line: line + ","),
    "trailing separators below the header": each_line(lambda i, line: line + "," * bool(i)),
    "trailing separator in the header": each_line(lambda i, line: line + "," * (not i)),
    "one trailing separator": CLEAN.replace("Zürich", "Zürich,"),
    "R's write.table": each_line(lambda i, line: f'"{i}" ' * bool(i) + line.replace(",", " ")),
    "NumPy's savetxt": "# " + CLEAN.replace(",", " "),
}


@pytest.mark.parametrize("variant", SAME)
def test_a_saved_file_reads_as_the_clean_one(saved, variant):
    path = saved(SAME[variant])
    for table in (opened(path, "price area town"), opened(path, "price", rest=True)):
        assert numbers(table, "price") == [3230.5, 4718.15, -4010, 4779.05]
        assert numbers(table, "area") == [75.69, 121.6, 95.49, 130]
        assert levels(table, "town") == ["Bern", "Zürich", "Genève", "Bern"]
    assert table.schema.rest == ("price", "area", "town")
    assert read(path).select("price", "area", "town").equals(read(saved(CLEAN, "clean.csv")))
    assert opened(path).size == 4


def test_one_note_says_what_was_skipped_and_assumed(saved):
    assert note(opened(saved(CLEAN), "price town")) == ""
    assert note(opened(saved(f"Sales\n{GERMAN}\nSource: us\n".encode("cp1252")), "price")) == (
        "In 'data.csv': skipped 1 line above the header; skipped a footer of 1 line ('Source: us'); "
        "read the text as Windows-1252; read numbers with a decimal comma."
    )


def test_a_line_of_empty_cells_gets_a_note(saved):
    assert "empty cells" in note(opened(saved("y,x\n1,2\n,\n3,4\n"), "x"))


@pytest.mark.parametrize("text", ['"y","x"\n"2",1,5\n"7",2,6\n"9",3,7\n', "   y  x\n0  1  5\n1  2  6\n2  3  7\n"])
def test_row_names_of_a_subset_in_r_or_a_printed_pandas_frame(saved, text):
    assert numbers(opened(saved(text), "y"), "y") == [1, 2, 3]


def test_a_last_row_with_missing_numbers_is_not_a_footer(saved):
    assert numbers(opened(saved("town,y,x\nBern,1,2\nBasel,3,4\nLa Chaux de Fonds,,\n"), "y"), "y") == [1, 3, None]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("y,x,z\n1,2,3\n4,5,5,6\n7,8,9\n", "Line 3 .* 4 fields"),
        ("y,x,z\n1,2,3\n4,5\n7,8,9\n", "Line 3 .* 2 fields"),
        ("y,x,z\n1,2,3\n4,5\n7,8,9,1\n1,2,3\n", "Line 3"),
        ("y,x,z\n1,2,3\n4,5,6\n7,8", "Line 4"),
        ("y,x,z\n1,2,\n4,5,5,\n7,8,9\n", "Line 3"),
        ("y,x,\n1,2\n4,5,5\n7,8\n", "Line 3"),
        ("y,x\n1,2,\n4,5,5\n7,8,\n", "Line 3"),
        ("y,x\n1,5,3\n2,5,4\n3,5,1\n", "Line 2"),
        ('t\n\ny,x,z\n1,2,"a\nb"\n\n4,5\n1,2,c\n', "Line 7"),
        ('y,x,z\n1,2,"a"\n4,5,"b', "cut short"),
        ("y,x\n1,cm\n1,2\n3,4\n", "'cm' at line 2"),
        ("y,x\nn.a.,n.a.\n1,2\n3,4\n", "'n.a.' at line 2"),
        ("y,x\n<5,<1\n1,2\n3,4\n", "'<5' at line 2"),
        ('y,x,g\n1,1,a\n2,2,"\n3,5,"\n4,4,b\n', "quote at line 3 .* line 4"),
        ('g,y,x\na,1,1\n"Big,2,2\nb,3,3\n\nc 12",3,5\nb,4,4\n', "quote at line 3 .* line 6"),
        ("y,x\n1,2\ny,x\n3,4\n", "'y' at line 3"),
        ("y,x,y\n1,2,3\n", "Columns 1 and 3"),
        ("y,xx\n1,2\n", "no column 'x'.*Did you mean 'xx'"),
        ("", "empty"),
        ("\n \n", "empty"),
        ("\ufeff", "empty"),
        ("<!DOCTYPE html><html>", "HTML"),
        ('[{"y": 1, "x": 2}]', "JSON"),
        (bytes(5000), "binary|empty"),
        (random.Random(1).randbytes(5000), "binary"),
        (gzip.compress(b"y,x\n" + b"1,2\n" * 999, mtime=0)[:-9], "cut short"),
    ],
)
def test_a_malformed_file_is_refused(saved, text, words):
    with pytest.raises(LeastwiseError, match=words):
        opened(saved(text), "y x")


def test_a_quote_inside_a_cell_is_text(saved):
    table = opened(saved('y,g,x\n1,12" pipe,5\n2,"a, ""b""",6\n3,3" nail,7\n4,"Big" Joe,8\n'), "y g x")
    assert levels(table, "g") == ['12" pipe', 'a, "b"', '3" nail', '"Big" Joe']
    assert numbers(table, "x") == [5, 6, 7, 8]


def test_a_quoted_address_is_not_taken_for_rows(saved):
    assert numbers(opened(saved('y,g\n1,"Main St\nBern, CH"\n2,b\n'), "y"), "y") == [1, 2]


def test_a_hash_may_begin_a_cell(saved):
    for text in ("g,y\n#1,1\n#2,2\n#3,3\n", "g,y\na,1\n# of b,2\nc,3\n", "#,y\n1,1\n#N/A,2\n3,3\n"):
        assert numbers(opened(saved(text), "y"), "y") == read(saved(text))["y"].to_list() == [1, 2, 3]


def test_the_saved_form_of_a_note_tells_nothing_of_the_rows(saved):
    path = saved("id,y,z\n007,1,1.5\n008,2,Zq\n009,3,2.5\n010,4,1\nTotal Zq,10,\n\nBy Zq\n", "Zq/Zq.csv")
    for table in (opened(path, "id y"), opened([path, path], "id y"), open_table(path, None)):
        (said,) = table.schema.notes
        assert "Zq" in said
        assert not re.search("Zq|007|line 6", f"{said.public} {said.public.fields}")
        assert "Zq/" not in said + table.locate(0)


def test_a_dot_for_too_many_columns_is_refused(saved):
    path = saved("y,a,b,c\n1,2,3,4\n")
    assert open_table(path, Request(("y",), rest=True, most_columns=3)).size == 1
    with pytest.raises(LeastwiseError, match="limit of 2 columns"):
        open_table(path, Request(("y",), rest=True, most_columns=2))


@pytest.mark.parametrize("end", ["\r", "\r\n", "\n"])
@pytest.mark.parametrize("size", [15, 16, 17])
def test_blocks_stay_small_whatever_ends_the_lines(end, size):
    blocks = list(Decoder(io.BytesIO(f"12,34{end}".encode() * 100), None, "it").blocks(size))
    assert max(map(len, blocks)) < 2 * size
    assert [line for block in blocks for line in block.splitlines()] == [b"12,34"] * 100


def test_one_column(saved):
    assert numbers(opened(saved("test score\n1\n\n3\n\n"), ["test score"]), "test score") == [1, None, 3]
    assert numbers(opened(saved('x\n1\n""\n'), "x"), "x") == [1, None]
    assert read(saved("x\n1,5\n2,25\n"))["x"].to_list() == [1.5, 2.25]
    assert read(saved("name\nJohn Smith\nAl Bo\n"))["name"].to_list() == ["John Smith", "Al Bo"]


def test_years_as_names(saved):
    path = saved('"Source","Bank",\n\n"Updated","2018-02-16",\n\n"Land","1990","2000",\n"A","1.5","",\n"B","2","3",\n')
    assert numbers(opened(path, "2000"), "2000") == [None, 3]
    assert read(path).columns == ["Land", "1990", "2000"]


def test_a_header_alone_has_no_rows(saved):
    assert opened(saved("y,x"), "y", factors="x").size == 0
    assert read(saved("y,x\n")).shape == (0, 2)


def test_rows_are_located_by_their_line(saved):
    table = opened(saved('Title\n\n"",y,g\nAL,1,"two\nlines"\n\n7,2,b\n'), "y", rest=True)
    assert [table.locate(0), table.locate(1)] == ["line 4 ('AL')", "line 7"]
    assert table.schema.rest == ("y", "g")


def test_options_override_the_reading(saved):
    assert numbers(opened(saved("y,x\n9,9\ny,x\n1,2\n"), "y", skip=2), "y") == [1]
    assert numbers(opened(saved("y:x\n1:2\n"), "x", sep=":"), "x") == [2]
    assert labels(opened(saved("g,y\nЖ,1\n".encode("cp1251")), "g", encoding="cp1251"), "g") == ["Ж"]
    with pytest.raises(LeastwiseError, match=r"line 3.*encoding"):
        opened(saved("g,y\na,1\né,1\n".encode("cp1252")), "g", encoding="utf8")
    with pytest.raises(LeastwiseError, match="skip"):
        opened(saved("y,x\n1,2\n"), "y", skip=10**18)


@pytest.mark.parametrize("word", ["€", "Ö", "½", "Зиме", "吝梁", "👨\u200d🔧", "\x1b[31mé"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le"])
def test_any_script_survives(saved, word, encoding):
    assert labels(opened(saved(f"y,x,group\n1,2,{word}\n3,4,{word}\n".encode(encoding)), "group"), "group") == [word]


@pytest.mark.parametrize("seed", range(12))
def test_whatever_a_csv_writer_writes_reads_back_at_any_block_size(saved, request, seed):
    draw = random.Random(seed)
    if seed % 2:
        request.getfixturevalue("as_if_large")
    sep, ending = draw.choice(",;\t|"), draw.choice(["\n", "\r\n"])
    words = ["a", 'b"c', "d\ne", f"f{sep}g", '"h"', "é", "i j", ""]
    rows = [
        [draw.randrange(-99, 99) / 4, draw.choice(words), draw.choice(words), draw.randrange(9)] for _ in range(400)
    ]
    text, lines = io.StringIO(), []
    writer = csv.writer(text, delimiter=sep, lineterminator=ending, quoting=draw.choice([0, 1, 2]))
    writer.writerow(["y", "g", "unused", "x"])
    for row in rows:
        text.write(ending * (draw.random() < 0.05))
        lines.append(text.getvalue().count("\n") + 1)
        writer.writerow(row)
    table = opened(saved(text.getvalue().encode(draw.choice(["utf-8", "utf-16", "cp1252"]))), "y g x")
    assert numbers(table, "y") == [row[0] for row in rows]
    assert levels(table, "g") == [row[1] or None for row in rows]
    assert numbers(table, "x") == [row[3] for row in rows]
    assert [table.locate(i) for i in range(400)] == [f"line {line}" for line in lines]


def test_a_mangled_file_is_read_or_refused(saved):
    draw = random.Random(5)
    pieces = [b'"', b",", b";", b"\n", b"\r", b"\0", b"\xff", b" ", b"\t", b"NA", b"\x1f", b"1/2/2020", b"", b"Total"]
    for _ in range(150):
        data = bytearray(CLEAN.encode())
        for _ in range(draw.randrange(1, 7)):
            at = draw.randrange(len(data) + 1)
            data[at : at + draw.choice([0, 0, 1, 9])] = draw.choice(pieces)
        try:
            assert len(levels(opened(saved(data), "price", factors="town"), "town")) < 12
            read(saved(data))
        except LeastwiseError:
            pass
