"""Gives `cnn` a camera's pixels as an image, and finds pixels that it would take for a waveform."""

from collections.abc import Mapping
from dataclasses import replace
from math import prod

import numpy as np

from mvakit import limits
from mvakit.analysis.data.cameras import Camera
from mvakit.analysis.data.dataset import Dataset
from mvakit.analysis.findings import Findings
from mvakit.analysis.training.recipes import Recipe
from mvakit.arrays import Array, Float32, Float64, Int64
from mvakit.errors import Error, located
from mvakit.methods.data import TrainingSet
from mvakit.model.inputs import Inputs
from mvakit.predictors.base import Predictor
from mvakit.predictors.transforms import Columns, Scale

_JUDGED_EVENTS, _JUDGED_VALUES, _JUDGED_PIXELS = 4000, 4_000_000, 200
_FEWEST_PIXELS, _FEWEST_EVENTS = 30, 100
_NEAR = 5  # samples of a waveform
_CLEARLY_CLOSER = 0.02  # in correlation


def with_cameras(recipe: Recipe, cameras: Mapping[str, Camera]) -> Recipe:
    """Only `cnn` uses the places of the pixels. Others take each pixel as a feature."""
    own = {name: cameras[name] for name in recipe.features if name in cameras}
    if not own or recipe.method not in ("cnn", "rnn"):
        return recipe
    options, first = recipe.estimator.get_params(), next(iter(own))
    with located(f"methods.{recipe.name}"):
        if recipe.method == "rnn":
            raise Error(f"It would read the pixels of {first!r} as a waveform. Use cnn.")
        if options["dimensions"] not in ("auto", 2) or options["channels_last"]:
            raise Error(f"The pixels settle the layout of {first!r}. Remove the method's own.")
        if options["fixed_point"]:
            raise Error("fixed_point does not work with pixels. Store the images as 2D arrays.")
    return replace(recipe, cameras=own)


def as_images(
    cameras: Mapping[str, Camera], data: TrainingSet
) -> tuple[list[Predictor], TrainingSet]:
    """All features of one camera become the channels of one image, after the other features."""
    spans = Inputs(data.features, shapes=data.shapes).spans
    columns = {name: np.arange(span.start, span.stop) for name, span in spans.items()}
    kept = {name: own for name, own in columns.items() if name not in cameras}
    shapes = {name: shape for name, shape in data.shapes.items() if name in kept}
    for camera in dict.fromkeys(cameras.values()):
        names, n_pixels = [name for name in cameras if cameras[name] == camera], len(camera.cells)
        pixels = np.vstack([_by_channel(columns[n], data.shapes[n], n_pixels) for n in names])
        image = np.full((len(pixels), prod(camera.sides)), -1)
        image[:, camera.cells] = pixels
        title = ", ".join(names)
        kept[title], shapes[title] = image.ravel(), (len(pixels), *camera.sides)
    sources = np.concatenate(list(kept.values()))
    limits.FEATURES.check(len(sources), "The image")
    moved = Columns(data.x.shape[1], np.maximum(sources, 0).astype(np.int32))
    emptied = Scale(np.where(sources < 0, np.nan, 0.0), np.ones(len(sources)))  # to missing values
    x = emptied.score(moved.score(data.x))
    images = replace(data, x=x, features=tuple(kept), shapes=shapes)
    if len(set(cameras.values())) == 1:
        images = replace(images, symmetries=_symmetries(camera, len(pixels), len(sources)))
    return [moved, emptied], images


def _symmetries(camera: Camera, n_channels: int, width: int) -> Int64 | None:
    """Those of the columns, of which the last hold the image."""
    of_cells = camera.symmetries()
    n_ways, n_cells = of_cells.shape
    starts = range(width - n_channels * n_cells, width, n_cells)
    others = np.tile(np.arange(starts[0]), (n_ways, 1))
    channels = [np.where(of_cells < 0, -1, start + of_cells) for start in starts]
    return np.hstack([others, *channels]) if n_ways > 1 else None


def _by_channel(columns: Array, shape: tuple[int, ...], n_pixels: int) -> Array:
    axis = max(k for k, length in enumerate(shape) if length == n_pixels)
    return np.moveaxis(columns.reshape(shape), axis, -1).reshape(-1, n_pixels)


def check_waveforms(events: Dataset, recipes: list[Recipe], findings: Findings) -> None:
    """Say which vectors `cnn` takes for waveforms, and refuse one that behaves like a camera."""
    names = {
        name: recipe.name
        for recipe in recipes
        if recipe.method == "cnn" and recipe.estimator.get_params()["dimensions"] == "auto"
        for name in recipe.features
        if len(events.inputs.shapes.get(name, ())) == 1 and name not in recipe.cameras
    }
    for name, method in names.items():
        (length,) = events.inputs.shapes[name]
        count = min(len(events), _JUDGED_EVENTS, max(_JUDGED_VALUES // length, _FEWEST_EVENTS))
        rows = np.linspace(0, len(events) - 1, count).astype(np.int64)
        column = (events.inputs.parse(name).columns or [name])[0]
        remedy = f"give their x and y in a table: define: {{{column}: {{pixels: camera.csv}}}}"
        if has_distant_neighbours(events.matrix((name,), rows)):
            raise Error(
                f"methods.{method}: The {length:,} values of {name!r} look like the pixels of a "
                f"camera, as distant ones vary together. If they are, {remedy}. If they are a "
                f"waveform, say so with methods: {{{method}: {{dimensions: 1}}}}."
            )
        findings.note(f"{method} reads {name!r} as a waveform. If it holds pixels, {remedy}.")


def has_distant_neighbours(x: Float32) -> bool:
    """Whether the busiest columns follow a distant one more closely than those four or five away.

    A waveform does so only if it oscillates, and then it has anticorrelations too. Half of the
    events pick each column's partner, and the other half judge it.
    """
    n_events, length = x.shape
    if length < _FEWEST_PIXELS or n_events < _FEWEST_EVENTS:
        return False
    values = np.nan_to_num(x.astype(float), posinf=0, neginf=0)
    picking, judging = _standardised(values[::2]), _standardised(values[1::2])
    busiest = np.argsort(-values[::2].std(axis=0), kind="stable")[: length // 2]
    tried = busiest[:_JUDGED_PIXELS]
    correlations = picking[:, tried].T @ picking
    correlations[np.abs(tried[:, None] - np.arange(length)) <= _NEAR] = 0

    def correlation(a: Array, b: Array) -> Float64:
        return np.sum(judging[:, a] * judging[:, b % length], axis=0)

    def nearby(a: Array) -> Float64:
        sides = [
            correlation(a, a + lag) + correlation(a, a + lag + 1) for lag in (-_NEAR, _NEAR - 1)
        ]
        return np.max(sides, axis=0) / 2

    partners = correlations.argmax(axis=1)
    distant, opposite = (
        correlation(tried, partners),
        correlation(tried, correlations.argmin(axis=1)),
    )
    excess = distant - np.max([nearby(tried), nearby(partners), -2 * opposite], axis=0)
    return bool(np.median(excess) > _CLEARLY_CLOSER and np.mean(excess > 0) > 2 / 3)


def _standardised(values: Float64) -> Float64:
    """Columns of mean 0 and length 1, or all 0."""
    values = values - values.mean(axis=0)
    return values / np.maximum(np.linalg.norm(values, axis=0), np.finfo(float).tiny)
