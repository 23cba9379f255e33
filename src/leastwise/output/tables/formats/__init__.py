"""The writers that turn a `TableLayout` into each format. `printed` lists them.

`plain` writes text, Markdown and CSV, `web` writes HTML, and `latex` and `word` what their names say.
"""
