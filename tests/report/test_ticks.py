import io

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.image import imread
from scipy.ndimage import maximum_filter

from mvakit.report import drawing, style


def pixels(is_final):
    figure = style.StyledFigure(5, 4)
    upper, lower = figure.subplots(2, sharex=True)
    upper.semilogy([0, 7], [0.3, 4000])
    lower.barh([0, 1], [3, 5])
    lower.tick_params(axis="y", which="both", length=0)
    drawing.finish(figure, is_final)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())


@pytest.mark.parametrize("keys", [{}, {"experiment": "CMS"}], ids=str)
def test_merged_ticks_look_the_same(keys):
    with style.using(keys):
        np.testing.assert_allclose(pixels(True) * 1.0, pixels(False), atol=1)  # of 255


def crowded_figure():
    figure, (log, offset, cells, bare) = drawing.new_grid(4, n_columns=2)
    log.loglog([2, 3000], [1e-6, 0.5])
    log.set(xlabel="Energy", ylabel="Flux", title="A title")
    offset.plot(1.7e9 + np.arange(3), [3e-9, 1e-9, 2e-9])
    offset.invert_yaxis()
    image = drawing.draw_matrix(cells, [[0.1, 0.9], [0.5, 0.2]], ["a", "b"], ["c", "d"])
    figure.colorbar(image, label="Share")
    bare.set_axis_off()
    return figure


def ink(is_final):
    figure, picture = crowded_figure(), io.BytesIO()
    drawing.finish(figure, is_final)
    figure.savefig(picture, format="png", dpi=150)
    picture.seek(0)
    return 1 - imread(picture)[..., :3].mean(axis=2)


@pytest.mark.parametrize("keys", [{}, {"experiment": "CMS", "label": "Preliminary"}])
def test_a_final_figure_looks_like_one_that_matplotlib_draws_itself(keys):
    with style.using(keys):
        final, usual = ink(True), ink(False)
    assert (usual > 0.8).sum() > 5000
    for one, other in ((final, usual), (usual, final)):  # hinting moves a text by a few pixels
        assert not ((one > 0.8) & (maximum_filter(other, 7) < 0.3)).any()
