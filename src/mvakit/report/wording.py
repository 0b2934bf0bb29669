"""Numbers as the report and the closing summary write them."""

from math import floor, isclose, isfinite, log10

_MOST_DIGITS = 12


def number(value: float | None, digits: int = 4) -> str:
    """
    >>> number(1234567.8), number(0.012345), number(118.2, 2), number(None)
    ('1,234,568', '0.01235', '118', '–')
    """
    if value is None or not isfinite(value):
        return "–"
    is_whole = min(10**digits - 0.5, max(1000, 10 ** (digits - 1))) <= abs(value) < 1e9
    return f"{value:,.0f}" if is_whole else f"{value:.{digits}g}"


def measured(value: float | None, error: float | None) -> str:
    """A value to the precision of its uncertainty, which gets two digits.

    >>> measured(0.93587, 0.00172)
    '0.9359 ± 0.0017'
    """
    if value is None or not error or not isfinite(value + error):
        return number(value)
    decimals = max(1 - floor(log10(abs(error))), 0)
    if decimals > 7 or abs(value) >= 1e9:
        return f"{value:.4g} ± {error:.2g}"
    return f"{value:,.{decimals}f} ± {error:,.{decimals}f}"


def percent(share: float | None, error: float | None = None, unlike: float = 1.0) -> str:
    """With the digits that it takes to tell the share from `unlike`, and from all.

    >>> percent(0.25), percent(0.25, 0.012), percent(0.99996), percent(0.9896, unlike=0.99)
    ('25%', '25.0 ± 1.2%', '99.996%', '98.96%')
    """
    if share is None:
        return "–"
    if error:
        return f"{measured(100 * share, 100 * error)}%"
    return f"{apart(100 * share, 100 * unlike, 100, digits=3)}%"


def apart(value: float, *limits: float, digits: int = 2) -> str:
    """A value with enough digits to be seen on its own side of each limit.

    >>> apart(9.96, 10), apart(1.23456, 1.2345), apart(3.14159, 10)
    ('9.96', '1.235', '3.1')
    """

    def misleads(shown: float) -> bool:
        differing = (limit for limit in limits if not isclose(value, limit, rel_tol=1e-11))
        return any((shown - limit) * (value - limit) <= 0 for limit in differing)

    while (
        isfinite(value)
        and digits < _MOST_DIGITS
        and misleads(float(number(value, digits).replace(",", "")))
    ):
        digits += 1
    return number(value, digits)


def scientific(value: float, error: float) -> str:
    """
    >>> scientific(3.49e-11, 3e-12)
    '(3.49 ± 0.30)e-11'
    """
    power = floor(log10(max(abs(value), error)))
    return f"({measured(value / 10.0**power, error / 10.0**power)})e{power}"
