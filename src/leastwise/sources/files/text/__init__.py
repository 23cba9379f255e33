"""This package reads delimited text, such as CSV. The shape of a file is checked here, and Polars parses its cells.

A *line* ends at a line feed. A *record* is one line, or several if a quoted field holds line feeds, and the separator
cuts it into *fields*. A *row* is a record that holds data: it is not blank, a comment, or part of the header or footer.
A *block* is some megabytes of whole records.

    delimited     `TextFile`, which puts the steps below together
    decoding      bytes in any encoding, as whole lines of UTF-8
    dialect       the separator and header, from the first lines
    records       cuts lines into blocks of whole records, and repairs their quotes
    record_block  counts the fields of every record in a block, quickly
    splitting     cuts a few records into cells, in Python
    row_checks    which records are rows, and the refusal of those that do not fit
    parsing       has Polars parse a block's rows
"""
