import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import as_pandas, linear_columns

import tidyuq as tq


@pytest.mark.parametrize("times", [1, 50])
def test_an_index_that_repeats_the_row_order_changes_no_comparison(times, frame):
    data = frame({**linear_columns(200), "t": np.arange(200)})

    def bounds(index):
        boots = tq.block_bootstraps(data, times, index=index, block_length=5, seed=5)
        results = {
            right: tq.fit_resamples(boots, tq.workflow(f"y ~ {right}", tq.linear_reg()))
            for right in ("x1", "x1 + x2")
        }
        return as_pandas(tq.compare_metrics(results, metrics=tq.rmse))[[".lower", ".upper"]]

    assert_allclose(bounds("t"), bounds(None))
