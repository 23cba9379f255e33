"""The verb that sets a variance, a level and a number of digits once, for every later call."""

from types import EllipsisType

from leastwise.options import DEFAULTS, ChangedDefaults, checked, given


@checked
def defaults(
    *,
    vcov: str | EllipsisType | None = ...,
    level: float | EllipsisType | None = ...,
    digits: int | EllipsisType | None = ...,
) -> ChangedDefaults:
    """Set the variance, level or digits of every later call that does not give its own.

    In a ``with`` statement they hold for that block alone, and no other thread sees them. Otherwise they hold from here
    on, in this thread and in any that the main thread starts later.

    Parameters
    ----------
    vcov
        The variance, such as "classical" or "HC1", in place of HC2 and HAR. It is passed over for a fit whose clusters,
        panel, lags or sampling weights it would ignore.
    level
        Of the intervals.
    digits
        The decimal places of what results print. A CSV table and `to_dict` keep every digit.

    An option that is left out stays as it is, and None gives it back to leastwise.

    Examples
    --------
    >>> import leastwise as lw
    >>> with lw.defaults(vcov="classical"):
    ...     lw.ols("Y ~ X", lw.example("example_5_2")).vcov
    'classical'
    """
    options = {"vcov": vcov, "level": level, "digits": digits}
    changes = {name: value for name, value in options.items() if value is not ...}
    return ChangedDefaults(changes | given(changes, DEFAULTS))
