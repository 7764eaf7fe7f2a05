"""A fit on a frame in which `.row` repeats is no surer than one on its distinct rows."""

import pandas as pd
import pytest
import statsmodels.api as sm
from support import as_pandas, linear_columns

import tidyuq as tq

ROWS = pd.DataFrame(linear_columns()).rename_axis(".row").reset_index()


@pytest.mark.parametrize(
    ("outcome", "model"), [("y", tq.linear_reg()), ("y", sm.OLS), ("event", tq.logistic_reg())]
)
def test_copies_change_no_standard_error(frame, outcome, model):
    flow = tq.workflow(f"{outcome} ~ x1 + x2", model)
    once, often = (flow.fit(frame(pd.concat([ROWS] * k, ignore_index=True))) for k in (1, 5))
    pd.testing.assert_frame_equal(as_pandas(tq.tidy(often)), as_pandas(tq.tidy(once)), rtol=1e-4)
    with pytest.raises(tq.TidyuqError, match=r'"\.row" repeats'):
        tq.int_analytic(often, type="conf_int")
