"""Tables of pandas, Polars, Arrow, NumPy and plain Python.

A table in memory is never converted as a whole. Its requested columns are held as they lie, and their rows are turned
into numbers and codes only when a pass reads them. A lazy frame is a query, which is run once and its rows stored.

pandas and pyarrow are imported only if the data already come from them.

    memory           the `Table` of data in memory
    adapters         how each kind of table in memory names and hands over its columns
    libraries        how results go back to the library that the data came in, and how it names rows
    columns          one column in memory, from Polars, NumPy or Arrow
    pandas_columns   the same from pandas
    python_values    a list of Python objects as a column of one type
    table_ends       the columns that are examined for totals, read in as few rows as will do
    queries          what lazy frames and Dask frames share
    lazy             the `Table` of a lazy Polars frame
    lineage          what the plan of a query reads
"""
