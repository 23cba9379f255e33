"""The squared residuals about a line as users hold them, with their page and their picture."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from leastwise.errors import choice
from leastwise.inference.working.squares import SquaresFields
from leastwise.output.numbers import number
from leastwise.output.page import Grid, Lines, Page, view
from leastwise.writing import PathLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from leastwise.output.plots.panel import Panel
    from leastwise.output.plots.squares_panel import Frame

_PICTURE_SIZE = (6.4, 5.2)  # inches


@dataclass(frozen=True, repr=False)
class Squares(SquaresFields):
    """A fitted line with each point's residual and leverage, as `Fit.squares` returns it. Print it, or plot it.

    Attributes
    ----------
    outcome, regressor, vcov : str
    intercept, slope, std_error, r_squared, level : float
        The standard error is the slope's.
    x_mean, y_mean : float
        The point of means, through which the line passes.
    sum_of_residuals, sum_of_products : float
        Σe and Σxe. Least squares makes both 0, and what is left of them by rounding is given as 0.
    ss_total, ss_explained, ss_residual : float
    given_line : GivenLine or None
        Its `intercept`, `slope` and `ss_residual`.
    points : tuple of Point
        Each has its `x`, `y`, `fitted`, `residual`, `leverage` and `cooks_distance`.
    band : tuple of BandPoint
        The interval for the mean, from `low` to `high`, at several `x`.
    notes : tuple of str

    Examples
    --------
    >>> import leastwise as lw
    >>> squares = lw.ols("Y ~ X", lw.example("example_5_2")).squares(line=(3, 1))
    >>> squares.ss_residual < squares.given_line.ss_residual
    True
    """

    def figures(self, point: int | None = None) -> dict[str, str]:
        """Return the numbers of the line as they print, by name, or else those of one point, counted from 0.

        Examples
        --------
        >>> import leastwise as lw
        >>> lw.ols("Y ~ X", lw.example("example_5_2")).squares().figures()["r_squared"]
        '0.3687'
        """
        if point is not None:
            return {name: number(value) for name, value in self.points[point]._asdict().items()}
        numbers = {name: value for name, value in vars(self).items() if isinstance(value, float)}
        if self.given_line:
            numbers |= {f"given_{name}": value for name, value in self.given_line._asdict().items()}
        return {name: number(value) for name, value in numbers.items()}

    def panel(self, layers: Sequence[str] | None = None, frame: "Frame | None" = None) -> "Panel":
        """Return the picture as values, for `leastwise.api.panel_html`.

        Parameters
        ----------
        layers
            As in `plot`.
        frame
            The limits of the horizontal axis and of the vertical one.

        Examples
        --------
        >>> import leastwise as lw
        >>> lw.ols("Y ~ X", lw.example("example_5_2")).squares().panel().x.label
        'X'
        """
        from leastwise.output.plots.squares_panel import LAYERS, USUAL_LAYERS, squares_panel

        chosen = USUAL_LAYERS if layers is None else [choice("layers", layer, LAYERS) for layer in layers]
        return squares_panel(self, chosen, frame)

    def plot(
        self, layers: Sequence[str] | None = None, *, ax: "Axes | None" = None, path: PathLike | None = None
    ) -> "Figure":
        """Draw the points and the line, with a square on each residual.

        Parameters
        ----------
        layers
            A list of any of "squares", "leverage", "band" and "means". Unless it is given, the first three show.
        ax, path
            The axes to draw on, and a .png, .svg or .pdf file to save the picture in.

        Examples
        --------
        >>> import leastwise as lw
        >>> figure = lw.ols("Y ~ X", lw.example("example_5_2")).squares().plot(path="squares.png")
        """
        from leastwise.output.plots.draw.panels import panel_figure

        return panel_figure(self.panel(layers), _PICTURE_SIZE, ax, path)


@view.register
def _squares_page(squares: Squares) -> Page:
    """Return the lines with their sums of squares, the facts of least squares, and a row for each point."""
    shown = squares.figures()
    lines = [["least squares", shown["intercept"], shown["slope"], shown["ss_residual"]]]
    if squares.given_line:
        lines.append(["your line", shown["given_intercept"], shown["given_slope"], shown["given_ss_residual"]])
    facts = [
        f"The slope's standard error is {shown['std_error']} ({squares.vcov}), and R² is {shown['r_squared']}.",
        f"The line passes through the point of means, ({shown['x_mean']}, {shown['y_mean']}).",
        f"Σe = {shown['sum_of_residuals']} and Σxe = {shown['sum_of_products']}, where e are the residuals.",
        f"Sums of squares: total {shown['ss_total']} = explained {shown['ss_explained']} "
        f"+ residual {shown['ss_residual']}",
    ]
    points = [[str(index + 1), *squares.figures(index).values()] for index in range(len(squares.points))]
    header = ["point", squares.regressor, squares.outcome, "fitted", "residual", "leverage", "Cook"]
    parts: list[Grid | Lines] = [
        Lines([f"Squared residuals of {squares.outcome} on {squares.regressor}"]),
        Grid(["", "intercept", "slope", "sum of squares"], lines, "l..."),
        Lines(facts),
        Grid(header, points, "l......"),
    ]
    return Page(parts, squares.notes)
