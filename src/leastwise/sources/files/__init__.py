"""This package reads data files, from a path to a table.

A *source* is the bytes of one file. A reader for its format, a `DataFile`, gives the names of its columns and yields
its rows in *runs*, which are Polars frames of neighbouring rows. A reader may *narrow* a run of text that plainly holds
numbers, but what a whole column means is decided later, in `sources.cells`. A *remark* is a note for the user about
something that a reader skipped or assumed.

    folders     the files behind a path, glob or folder
    paths       `Source`, the bytes behind a path or a stream
    archives    the file inside a zip archive or a compressed file
    formats     the table of formats, and which one a file has
    datafile    `DataFile`, what the reader of each format provides
    narrowing   makes numbers of a run of text
    file_table  `FileTable`, one file or several as one table
    grid        rows of cells, as text files and sheets have them, and where their data end
    headers     finds the header among such rows, and any rows of labels below it
    columnar    Parquet and Arrow
    text/       delimited text
    sheets/     Excel and OpenDocument
    packages/   Stata, SPSS, SAS, R and gretl
"""
