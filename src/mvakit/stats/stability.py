"""How well repeated choices of features agree."""

from collections.abc import Collection, Hashable, Sequence
from itertools import combinations


def kuncheva_index(choices: Sequence[Collection[Hashable]], n_features: int) -> float | None:
    """The mean over pairs of (shared − chance)/(size − chance): 1 for agreement, 0 for chance.

    Two choices of sizes a and b share a·b/n_features by chance, and `size` is their mean size
    (Kuncheva, 2007, for a = b). It is undefined for one choice, or if all features are chosen.

    >>> kuncheva_index([{0, 1}, {0, 1}], 4), kuncheva_index([{0, 1}, {0, 2}], 4)
    (1.0, 0.0)
    """
    indices = []
    for a, b in combinations(map(set, choices), 2):
        chance, size = len(a) * len(b) / n_features, (len(a) + len(b)) / 2
        if size > chance:
            indices.append((len(a & b) - chance) / (size - chance))
    return sum(indices) / len(indices) if indices else None
