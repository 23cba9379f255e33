"""This package reads the files of statistical packages.

statistical      Stata, SPSS and SAS, through pyreadstat
stata_records    a faster reader of Stata's rows
time_formats     the dates and durations that those three store as numbers
r_objects        the data frame in an R file
r_vectors        R's vectors as columns
r_serialization  the objects in an R file
r_tokens         the numbers and strings of which those are made, in binary or ASCII
gretl            gretl's .gdt
gretl_calendar   the units and periods of a gretl file's rows
"""
