import pytest

from tidyuq._core.ranks import share_of


@pytest.mark.parametrize(("n", "share", "rows"), [(100, 0.29, 29), (100, 0.57, 57), (7, 0.5, 3)])
def test_a_share_of_the_rows_is_exact(n, share, rows):
    assert share_of(n, share) == rows
