"""The files of Stata, SPSS, SAS, R and gretl."""
