"""Data that stay on Dask's workers.

Such a table is a list of *parts*, each a Dask task that gives a Polars frame of consecutive rows. The workers profile
their parts, and the client merges the profiles and decides how each column is read, as for any other source. Dask is
imported only on use.

    scheduler   the client, and the store whose runs are tasks
    frames      the `Table` of a Dask frame
    files       the `Table` of files that the workers read
    windows     the cutting of a large text file into parts
"""
