"""This package reads the sheets of Excel and OpenDocument workbooks, with fastexcel.

workbooks     `Workbook`, which finds the table in a sheet and reads its columns
sheet_choice  which sheet of a workbook holds the data
sheet_xml     what fastexcel does not tell of a sheet: how far it reaches, and what is merged
"""
