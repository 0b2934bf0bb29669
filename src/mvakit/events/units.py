"""The units that FITS files give their columns."""

from math import isclose

from mvakit.expressions import quote
from mvakit.extras import require


def conversion(name: str, unit: str, wanted: str) -> str | None:
    """An expression that takes a column to the wanted unit, if it is known to be in another.

    >>> conversion("ENERGY", "MeV", "TeV"), conversion("RA", "degree", "deg")
    ('ENERGY * 1e-06', None)
    """
    if not unit or not wanted or unit == wanted:
        return None
    units = require("astropy.units", "Comparing units")
    try:
        given, target = units.Unit(unit), units.Unit(wanted)
    except ValueError:
        return None
    if not given.is_equivalent(target):
        return f"{quote(name)} * FACTOR"
    factor = given.to(target)
    return None if isclose(factor, 1) else f"{quote(name)} * {factor:.12g}"
