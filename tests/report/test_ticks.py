import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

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
