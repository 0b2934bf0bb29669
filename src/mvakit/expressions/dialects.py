"""The meanings that the language has had. A model records the one that it was trained with."""

from enum import StrEnum


class Dialect(StrEnum):
    """Each has the rules of the one before, with the changes that are noted beside it.

    The values are part of the model file format. A change of meaning needs a new member.
    """

    TMVA = "tmva"  # as in TTree::Draw
    V1 = "mvakit-1"  # invalid arithmetic is missing, and NaN is never compared
    V2 = "mvakit-2"  # a list of booleans as an index is a mask
    # Conditions guard what follows them, lists are not cut to length, a bit test is a mask, and
    # arithmetic on a mark is missing.
    V3 = "mvakit-3"

    @property
    def has_root_guards(self) -> bool:
        """Whether log(-1) and 1/0 are 0, and NaN is compared like a number."""
        return self is Dialect.TMVA

    @property
    def has_masks(self) -> bool:
        return self not in (Dialect.TMVA, Dialect.V1)

    @property
    def follows_draw(self) -> bool:
        """Whether it lacks the changes of V3, and so treats lists as `TTree::Draw` does."""
        return self in (Dialect.TMVA, Dialect.V1, Dialect.V2)


CURRENT = Dialect.V3
