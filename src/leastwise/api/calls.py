"""The Python call and the shell command that give a result again."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from leastwise.api.fit.fit import Fit
from leastwise.api.inputs import OpenData
from leastwise.inference.call_spelling import Verbatim, python_call, python_literal, shell_command, single_quoted
from leastwise.inference.call_text import Replication
from leastwise.options import PLOT, SIMULATION

_IMPORT = "import leastwise as lw"
# The command takes the values of these options with commas between them, where other lists repeat their flag.
_COMMA_SEPARATED = {name for name, option in {**PLOT, **SIMULATION}.items() if option.kind is str}


class Calls(NamedTuple):
    """Two ways to get one result. Each is whole, and may have several lines."""

    python: str
    shell: str


def _program(*lines: str) -> str:
    return "\n".join([_IMPORT, *lines])


def _shown(call: str, options: Mapping[str, Any]) -> str:
    """Return a line that prints a call's result, unless the call writes it to a file."""
    return call if "path" in options else f"print({call})"


def _as_flags(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return Python's options under the names, and in the shapes, that the command has for them."""
    flags = {}
    for name, value in options.items():
        is_comma_separated = name in _COMMA_SEPARATED and isinstance(value, list)
        flags["output" if name == "path" else name] = tuple(value) if is_comma_separated else value
    return flags


def fit_calls(fit: Fit, method: str = "summary", /, **options: Any) -> Calls:
    """Return the calls that make a fit again, and then ask it for one result.

    Parameters
    ----------
    method
        The name of a method of `Fit`, such as "summary", "check", "plot", "test" or "predictions".
    options
        The method's arguments, all by name.

    Examples
    --------
    >>> import leastwise as lw
    >>> from leastwise import api
    >>> api.fit_calls(lw.ols("testscr ~ str", "example:caschool"), "plot", kind="qq", path="qq.png").shell
    'leastwise plot "testscr ~ str" example:caschool --kind qq --output qq.png'
    """
    result = "fit" if method == "summary" and not options else python_call(f"fit.{method}", [], options)
    python = _program(f"fit = {Replication(fit.model).fit()}", _shown(result, options))

    commands = Replication(fit.model, shell=True)
    flags = _as_flags(options)
    if method == "summary":
        return Calls(python, commands.fit(**flags))
    if method == "test":
        return Calls(python, commands.fit(test=flags.pop("hypothesis"), **flags))
    if method == "augment":
        return Calls(python, commands.fit(residuals="rows.csv"))
    if method == "predictions":
        return Calls(python, commands.command("predict", at=flags.pop("data"), **flags))
    return Calls(python, commands.command(method, **flags))


def data_calls(data: OpenData, verb: str, *columns: str, **options: Any) -> Calls:
    """Return the calls of a verb that takes the data alone, such as "describe", and then any columns.

    Examples
    --------
    >>> from leastwise import api
    >>> api.data_calls(api.open_data("example:caschool"), "describe", by="county").shell
    'leastwise describe example:caschool --by county'
    """
    options = {**options, **data.options}
    arguments = [data.name, *columns]
    takes_a_list = verb in ("descriptives", "correlations") and columns
    python = _shown(
        python_call(f"lw.{verb}", [data.name, list(columns)] if takes_a_list else arguments, options), options
    )
    return Calls(_program(python), shell_command(verb, arguments, _as_flags(options)))


class _SavedFits(NamedTuple):
    """The lines that make some fits again, each under a name in Python and in a file for the shell."""

    names: list[str]
    assignments: list[str]
    files: list[str]
    commands: list[str]

    @staticmethod
    def of(fits: Sequence[Fit]) -> "_SavedFits":
        names = [f"model{number}" for number in range(1, len(fits) + 1)]
        files = [f"{name}.json" for name in names]
        assignments = [f"{name} = {Replication(fit.model).fit()}" for name, fit in zip(names, fits, strict=True)]
        commands = [Replication(fit.model, shell=True).fit(save=file) for file, fit in zip(files, fits, strict=True)]
        return _SavedFits(names, assignments, files, commands)


def _table_from_rows(fits: Sequence[Fit], options: Mapping[str, Any]) -> str:
    """Return the command for a table that needs the fits' rows, which only `many` has. Saved models lack them."""
    first, *others = (Replication(fit.model, shell=True).shared_by_many() for fit in fits)
    formulas = [fit.formula for fit in fits]
    if first is None or any(other != first for other in others) or len(set(formulas)) < len(formulas):
        return "# One command makes this table only of models that share their data and options. Use Python."
    path, fit_options = first
    return shell_command("many", [path, *map(single_quoted, formulas)], {**fit_options, **options})


def table_calls(fits: Sequence[Fit], **options: Any) -> Calls:
    """Return the calls that make the fits again, and set them side by side with the options of `leastwise.table`.

    Examples
    --------
    >>> import leastwise as lw
    >>> from leastwise import api
    >>> print(api.table_calls([lw.ols("testscr ~ str", "example:caschool")], stars=True).shell)
    leastwise ols "testscr ~ str" example:caschool --save model1.json
    leastwise table model1.json --stars
    """
    saved = _SavedFits.of(fits)
    table = python_call("lw.table", [list(map(Verbatim, saved.names))], options)
    python = _program(*saved.assignments, f"print({table})")
    if options.get("show"):
        return Calls(python, _table_from_rows(fits, options))
    return Calls(python, "\n".join([*saved.commands, shell_command("table", saved.files, options)]))


def coefficient_plot_calls(fits: Sequence[Fit], headings: Sequence[str] = (), **options: Any) -> Calls:
    """Return the calls that make the fits again, and draw them with the options of `leastwise.plot_coefficients`.

    Examples
    --------
    >>> import leastwise as lw
    >>> from leastwise import api
    >>> calls = api.coefficient_plot_calls([lw.ols("testscr ~ str", "example:caschool")], path="terms.png")
    >>> calls.shell.splitlines()[-1]
    'leastwise plot-coefficients model1.json --output terms.png'
    """
    saved = _SavedFits.of(fits)
    models = list(map(Verbatim, saved.names))
    drawn = python_call("lw.plot_coefficients", [dict(zip(headings, models, strict=False)) or models], options)
    flags = _as_flags({"headings": list(headings), **options} if headings else options)
    command = shell_command("plot-coefficients", saved.files, flags)
    return Calls(_program(*saved.assignments, drawn), "\n".join([*saved.commands, command]))


def simulation_calls(scenario: str, **options: Any) -> Calls:
    """Return the calls that run a scenario with the options and parameters of `leastwise.simulate`.

    Examples
    --------
    >>> from leastwise import api
    >>> api.simulation_calls("outliers", seed=1, shift=-10).shell
    'leastwise simulate outliers --seed 1 --shift -10'
    """
    call = python_call("lw.simulate", [scenario], options)
    return Calls(_program(f"print({call})"), shell_command("simulate", [scenario], _as_flags(options)))


def squares_calls(
    points: Mapping[str, Sequence[float]], file_name: str, line: Sequence[float] | None = None, **options: Any
) -> Calls:
    """Return the calls that fit y on x and show the squares. Python holds the points, and the shell reads a file.

    Examples
    --------
    >>> from leastwise import api
    >>> api.squares_calls({"x": [1, 2, 3], "y": [2, 1, 4]}, "points.csv", line=(0, 1)).shell
    'leastwise squares "y ~ x" points.csv --line=0,1'
    """
    question = {} if line is None else {"line": tuple(line)}
    python = _program(
        f"points = {python_literal(points)}",
        f"fit = {python_call('lw.ols', ['y ~ x', Verbatim('points')], options)}",
        f"print({python_call('fit.squares', [], question)})",
    )
    return Calls(python, shell_command("squares", ["y ~ x", file_name], options | question))


def codebook_calls(name: str) -> Calls:
    """Return the calls that print a bundled data set's codebook.

    Examples
    --------
    >>> from leastwise import api
    >>> api.codebook_calls("caschool").shell
    'leastwise examples caschool'
    """
    return Calls(_program(f"print(lw.codebook({python_literal(name)}))"), shell_command("examples", [name], {}))
