import warnings

import pytest
from matplotlib.text import Text


@pytest.fixture
def texts():
    """Draws a plot, failing on any warning of plotnine's, and gives the words that it shows."""

    def drawn(plot):
        with warnings.catch_warnings():
            warnings.simplefilter("error", UserWarning)
            figure = plot.draw()
        found = [one.get_text() for one in figure.findobj(Text) if one.get_visible()]
        return [" ".join(text.split()) for text in found]

    return drawn
