"""Tables for publication. Each is laid out once, as cells of text, and then written in any format.

- `regression_table` gathers the `contents` of a table of models, from its `columns` and its checked `options`.
- `controls` finds that table's rows of yes and no, `base_levels` what it says of those, and `fit_notes` the notes that
  only its author is shown.
- `regression_layout` lays it out, with its `footnotes`, and `regression_csv` gives it a number to a cell.
- `panels` stacks several such tables over the same columns.
- `descriptive_table` is the table of means, or of balance, and `equation` writes one fit as a line of a textbook.
- `number_style` turns numbers, estimates and tests into cells, and `layout` defines the cells and aligns them.
- `printed` is the base class that prints and saves a table, through the writers in `formats`.
"""
