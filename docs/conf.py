"""The settings with which Sphinx builds these pages as a site. `make docs` runs it."""

import subprocess
import sys

import leastwise
from leastwise.cli.verbs import VERBS

project = "leastwise"
release = leastwise.__version__

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx_copybutton"]
myst_heading_anchors = 4  # so that a link to a heading is the same here as in the repository
smartquotes = False  # It would turn the two hyphens of a flag into a dash.

default_role = "code"  # Docstrings put code in single backticks.
autodoc_member_order = "alphabetical"
autodoc_typehints = "none"  # The types name classes that users never import.
copybutton_exclude = ".gp, .go"  # the prompts and the output of an example

html_theme = "furo"
html_title = "leastwise"
html_show_copyright = False
html_show_sourcelink = False


def _add_help_of_commands(app, page, source):
    """Follow the page on the command with each verb's own help, so that the two cannot differ."""
    if page != "reference/command":
        return
    for verb in VERBS:
        command = [sys.executable, "-m", "leastwise", verb.name, "--help"]
        help_text = subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout
        source[0] += f"\n### leastwise {verb.name}\n\n```text\n{help_text}```\n"


def setup(app):
    app.connect("source-read", _add_help_of_commands)
