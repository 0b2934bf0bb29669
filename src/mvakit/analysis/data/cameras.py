"""From a table of the places of a camera's pixels to their cells in a rectangular image."""

from dataclasses import dataclass
from math import prod
from pathlib import Path

import numpy as np

from mvakit import limits
from mvakit.analysis.config.events import EventSettings
from mvakit.arrays import Array, Float64, Int64
from mvakit.errors import Error, listing, located
from mvakit.events import expand, open_events, parse_friend
from mvakit.expressions import parse, quote
from mvakit.model.definitions import trace
from mvakit.model.inputs import Inputs

_SPELLINGS = ("{}", "pix_{}", "pixel_{}")
_N_NEIGHBOURS = 12
_SAME_STEP = 0.15  # of the distance between neighbours
_MOST_CELLS_A_PIXEL = 10
_KEPT_BY_A_SYMMETRY = 0.9  # of the pixels


@dataclass(frozen=True)
class Camera:
    """Each pixel has a cell of its own, and neighbours stay neighbours.

    The axes of the image are two directions of the camera's grid, so hexagons are sheared.
    """

    cells: tuple[int, ...]  # of each pixel, counted along the rows
    sides: tuple[int, int]
    is_hexagonal: bool = False

    def symmetries(self) -> Int64:
        """The rotations and reflections about its middle that take most pixels to pixels.

        Each has, for each cell, the cell whose value it gets, or -1 if that is no pixel.
        """
        cells = np.array(self.cells)
        places = np.column_stack(np.unravel_index(cells, self.sides))
        turn = np.array([[1, 1], [-1, 0]] if self.is_hexagonal else [[0, 1], [-1, 0]])
        turns = [np.linalg.matrix_power(turn, k) for k in range(6 if self.is_hexagonal else 4)]
        found, middle = [], places.mean(axis=0)
        for matrix in [*turns, *(one[::-1] for one in turns)]:
            moved = places @ matrix + np.rint(middle - middle @ matrix).astype(np.int64)
            sources = np.ravel_multi_index(tuple(moved.T), self.sides, mode="clip")
            is_pixel = ((moved >= 0) & (moved < self.sides)).all(axis=1) & np.isin(sources, cells)
            if is_pixel.mean() >= _KEPT_BY_A_SYMMETRY:
                found.append(np.full(prod(self.sides), -1))
                found[-1][cells[is_pixel]] = sources[is_pixel]
        return np.array(found)


def pixel_files(settings: EventSettings) -> list[str]:
    return [parse_friend(keys.pixels)["file"] for keys in settings.define.values() if keys.pixels]


def cameras_of(settings: EventSettings, inputs: Inputs, base: Path) -> dict[str, Camera]:
    """For each feature that holds a camera's pixels, or is computed from them pixel by pixel."""
    cameras: dict[str, Camera] = {}
    for name, keys in settings.define.items():
        if not keys.pixels:
            continue
        with located(f"define.{name}.pixels"):
            camera = camera_at(_read_places(keys.pixels, base))
            n_pixels = len(camera.cells)
            for feature in (one for one in inputs.features if one not in inputs.collections):
                shape = inputs.shapes.get(feature, ())
                is_itself = feature == quote(name)
                if is_itself and n_pixels not in shape:
                    found = f"the shape {shape}" if shape else "no fixed number of values"
                    raise Error(f"It has {n_pixels:,} pixels, but {name!r} has {found} an event.")
                is_derived = feature not in cameras and _uses(feature, name, inputs)
                if n_pixels in shape and (is_itself or is_derived):
                    cameras[feature] = camera
    return cameras


def _uses(feature: str, name: str, inputs: Inputs) -> bool:
    definitions, columns = trace(inputs.definitions, [feature])
    return name in columns or name in dict(definitions)


def _read_places(text: str, base: Path) -> Float64:
    keys = parse_friend(text)
    path, *others = expand([keys["file"]], base)
    if others:
        raise Error(f"{text!r} names several files. Give one.")
    source = open_events(path, keys.get("tree"))
    known = {name.casefold(): name for name in source.schema}

    def column(stem: str) -> str | None:
        return next(filter(None, (known.get(form.format(stem)) for form in _SPELLINGS)), None)

    names = [name for name in map(column, ("x", "y", "id")) if name]
    if not (column("x") and column("y")):
        raise Error(f"The table needs the columns x and y, but it has {listing(source.schema)}.")
    parts: list[Array] = [np.empty((0, len(names)))]
    for table in source.chunks(names):
        parts.append(np.column_stack([parse(quote(name)).numbers(table) for name in names]))
        limits.FEATURES.check(sum(map(len, parts)), "The camera")
    values = np.concatenate(parts)
    if column("id") and (np.diff(values[:, 2]) < 0).any():
        raise Error(
            f"Its rows are not in the order of {names[2]!r}. Sort them, or remove that column if "
            "the rows are in the order of the pixels in an event."
        )
    return values[:, :2]


def camera_at(places: Float64) -> Camera:
    """The camera whose pixels have these x and y.

    >>> camera_at(np.array([[0.0, 0.0], [2.0, 0.0], [0.0, 2.0], [2.0, 2.0], [4.0, 2.0]]))
    Camera(cells=(3, 4, 0, 1, 2), sides=(2, 3), is_hexagonal=False)
    """
    if not np.isfinite(places).all():
        raise Error("Each pixel needs a number for x and for y.")
    if len(np.unique(places, axis=0)) < max(len(places), 4):
        raise Error("A camera needs at least four pixels, each in a place of its own.")
    places = places - places.mean(axis=0)
    steps = _grid_steps(places)
    cells = _walked(places, steps)
    column, row = cells[:, 0] - cells[:, 0].min(), cells[:, 1].max() - cells[:, 1]
    n_rows, n_columns = int(row.max()) + 1, int(column.max()) + 1
    numbers = row * n_columns + column
    is_sparse = n_rows * n_columns > _MOST_CELLS_A_PIXEL * len(places)
    if is_sparse or len(np.unique(numbers)) < len(places):
        raise _irregular()
    is_hexagonal = bool(steps[0] @ steps[1] > 0.25 * steps[0] @ steps[0])
    return Camera(tuple(numbers.tolist()), (n_rows, n_columns), is_hexagonal)


def _irregular() -> Error:
    return Error(
        "The pixels do not lie on one hexagonal or square grid. Check x and y, or describe the "
        "pixels as one of the `collections`."
    )


def _grid_steps(places: Float64) -> Float64:
    """The two shortest steps from a pixel to another that are common, and not parallel."""
    from scipy.spatial import KDTree

    tree = KDTree(places)
    distances, neighbours = tree.query(places, min(_N_NEIGHBOURS + 1, len(places)))
    tolerance = _SAME_STEP * np.median(distances[:, 1])
    some = slice(None, None, len(places) // 50 + 1)
    tried = (places[neighbours[some, 1:]] - places[some, None]).reshape(-1, 2)
    common = []
    for step in np.unique(tried, axis=0):
        misses, reached = tree.query(places + step, distance_upper_bound=tolerance)
        if (arrives := np.isfinite(misses)).mean() >= 1 / 3:
            common.append(np.mean(places[reached[arrives]] - places[arrives], axis=0))
    steps, chosen = np.reshape(common, (-1, 2)), []
    for axis in range(2):
        if not len(steps):
            raise _irregular()
        lengths = np.hypot(*steps.T)
        shortest = steps[lengths < lengths.min() + tolerance]
        chosen.append(step := shortest[shortest[:, axis].argmax()])
        steps = steps[np.abs(steps @ [step[1], -step[0]]) > 0.5 * lengths * np.hypot(*step)]
    first, second = chosen
    if first @ second < -0.25 * first @ first:  # so that hexagons always have 60° between them
        second = first + second
    return np.array([first, second])


def _walked(places: Float64, steps: Float64) -> Int64:
    """Each pixel's cell. Steps are rounded one by one, so gaps between modules do not add up."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree
    from scipy.spatial import Delaunay

    starts, ends = Delaunay(places).vertex_neighbor_vertices
    lengths = np.hypot(*(places.repeat(np.diff(starts), axis=0) - places[ends]).T)
    links = minimum_spanning_tree(csr_array((lengths, ends, starts), (len(places),) * 2))
    order, previous = breadth_first_order(links, 0, directed=False)
    moves = (places - places[np.maximum(previous, 0)]) @ np.linalg.inv(steps)
    cells = np.rint(moves).astype(np.int64)
    for pixel in order[1:]:
        cells[pixel] += cells[previous[pixel]]
    return cells
