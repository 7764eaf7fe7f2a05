"""Data as users bring it gives the numbers that clean data gives, through the whole main job."""

import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB
from support import as_pandas, linear_columns, values

import tidyuq as tq
from tidyuq._frames import Table

# Multiples of 1/64 are exact in every numeric dtype.
CLEAN = pd.DataFrame(linear_columns(80))[["x1", "g", "y", "event"]]
CLEAN[["x1", "y"]] = (CLEAN[["x1", "y"]] * 64).round() / 64
NUMBERS, TEXTS = ["x1", "y"], ["g", "event"]


def cast(names, dtype):
    return lambda data: data.astype(dict.fromkeys(names, dtype))


def polars_cast(**dtypes):
    return lambda data: pl.from_pandas(data).cast(dtypes)


FORMS = {
    "shuffled index": lambda data: data.set_axis(data.index[::-1]),
    "duplicated index": lambda data: data.set_axis(data.index // 7),
    "multi-level index": lambda data: data.set_axis(
        pd.MultiIndex.from_product([range(8), range(10)])
    ),
    "float32": cast(NUMBERS, "float32"),
    "nullable": lambda data: data.convert_dtypes(),
    "arrow": lambda data: data.convert_dtypes(dtype_backend="pyarrow"),
    "arrow dictionary": cast(TEXTS, pd.ArrowDtype(pa.dictionary(pa.int32(), pa.string()))),
    "objects": cast(NUMBERS + TEXTS, object),
    "decimal": lambda data: data.assign(**{name: data[name].map(Decimal) for name in NUMBERS}),
    "categorical": cast(TEXTS, "category"),
    "polars": pl.from_pandas,
    "polars lazy": lambda data: pl.from_pandas(data).lazy(),
    "polars float32": polars_cast(x1=pl.Float32, y=pl.Float32),
    "polars decimal": polars_cast(x1=pl.Decimal(12, 6), y=pl.Decimal(12, 6)),
    "polars categorical": polars_cast(g=pl.Categorical, event=pl.Categorical),
    "polars enum": polars_cast(g=pl.Enum(["a", "b", "c"]), event=pl.Enum(["yes", "no"])),
}


def main_job(data):
    line = tq.workflow("y ~ x1 + g", tq.linear_reg())
    folds = tq.vfold_cv(data, 4, strata="event", seed=1)
    coefficients = tq.bootstraps(data, 40, seed=1).pipe(tq.fit_resamples, line).pipe(tq.int_pctl)
    intervals = tq.int_conformal_cv(tq.fit_resamples(folds, line)).augment(data, level=0.8)
    classified = tq.fit_resamples(folds, tq.workflow("event ~ y + g", tq.logistic_reg()))
    return [
        (coefficients, ".lower"),
        (intervals, ".pred_upper"),
        (tq.int_metrics(intervals, "y", by="g"), "interval_score"),
        (tq.collect_metrics(tq.cal_validate(classified)), "mean"),
        (tq.roc_auc(tq.collect_predictions(classified), "event"), ".estimate"),
    ]


@pytest.mark.parametrize("form", FORMS)
def test_other_dtypes_and_indexes_give_the_same_numbers_in_the_same_library(form):
    data = FORMS[form](CLEAN)
    for (found, name), (expected, _) in zip(main_job(data), main_job(CLEAN), strict=True):
        assert isinstance(found, pl.DataFrame if "polars" in form else pd.DataFrame)
        np.testing.assert_allclose(values(found, name), values(expected, name))


@pytest.mark.parametrize("form", FORMS)
def test_missing_values_are_the_same_in_every_dtype(form):
    incomplete = CLEAN.assign(
        x1=CLEAN["x1"].mask(CLEAN.index == 0), g=CLEAN["g"].mask(CLEAN.index == 1)
    )
    workflow = tq.workflow("y ~ x1 + g", tq.linear_reg())
    with pytest.warns(tq.TidyuqWarning, match="Left out 2 rows"):
        fit = workflow.fit(FORMS[form](incomplete))
    expected = np.r_[np.nan, np.nan, workflow.fit(CLEAN[2:]).predict(CLEAN[2:])[".pred"]]
    np.testing.assert_allclose(values(fit.predict(FORMS[form](incomplete)), ".pred"), expected)


def test_nan_counts_as_missing_in_polars_and_comes_out_as_null():
    data = pl.DataFrame({"x": [0.0, 1, 2, np.nan, None], "y": [1.0, 3, 5, 0, 0]})
    with pytest.warns(tq.TidyuqWarning, match="Left out 2 rows"):
        predicted = tq.workflow("y ~ x", tq.linear_reg()).fit(data).predict(data)[".pred"]
    assert predicted.round(9).to_list() == [1, 3, 5, None, None]


@pytest.mark.parametrize("form", [name for name in FORMS if "index" in name])
def test_row_wise_results_keep_the_pandas_index_once_for_each_level(form):
    data = FORMS[form](CLEAN)
    line = tq.workflow("y ~ x1", tq.linear_reg())
    intervals = tq.int_conformal_cv(tq.fit_resamples(tq.loo_cv(data), line))
    assert line.fit(data).predict(data).index.equals(data.index)
    assert intervals.augment(data, level=[0.5, 0.8]).index.equals(data.index.append(data.index))


def test_editing_a_frame_or_its_arrays_does_not_change_what_was_made_from_it(backend):
    x = np.arange(6.0)
    columns = {"x": x, "y": 2 * x}
    data = pd.DataFrame(columns, copy=False) if backend == "pandas" else pl.DataFrame(columns)
    folds = tq.vfold_cv(data, 2, seed=1)
    augmented = tq.workflow("y ~ x", tq.linear_reg()).fit(data).augment(data)
    assert list(data.columns) == ["x", "y"]
    assert list(augmented.columns) == ["x", "y", ".pred"]
    x[:] = -1
    part = tq.analysis(folds["splits"][0])
    np.testing.assert_array_equal(values(part, "x"), folds["splits"][0].in_id)


@pytest.mark.parametrize("model", [tq.linear_reg(), Ridge()])
@pytest.mark.parametrize("n", [0, 1, 5])
def test_new_data_is_selected_by_name_and_gives_as_many_rows(frame, model, n):
    workflow = tq.workflow("y ~ scale(x1) + g", model)
    fit = workflow.fit(frame(CLEAN))
    intervals = tq.int_conformal_cv(tq.fit_resamples(tq.vfold_cv(frame(CLEAN), seed=1), workflow))
    new = frame(CLEAN[["g", "event", "x1"]].assign(extra=1))[:n]
    for predictor in (fit, intervals):
        expected = as_pandas(predictor.predict(frame(CLEAN)))[:n]
        pd.testing.assert_frame_equal(as_pandas(predictor.predict(new)), expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda data: data.assign(x1=data["x1"].astype(str).str.replace(".", ",")),
            r'"x1".* text; one value is "-\d,\d',
        ),
        (
            lambda data: data.assign(x1=data["x1"].astype(str).mask(data.index == 3, "n/a")),
            '"x1".* text',
        ),
        (
            lambda data: data.assign(y=data["y"].astype(str).str.replace(".", ",")),
            r'"y" must hold numbers.*\d,\d',
        ),
        (
            lambda data: data.assign(x1=data["x1"].mask(data.index == 3, np.inf)),
            r'"x1" holds inf \(row 3\)',
        ),
        (lambda data: data.assign(x1=np.nan), 'Every row has a missing value in "x1"'),
        (lambda data: data[:0], "no rows"),
        (lambda data: data.rename(columns={"x1": "X1 "}), 'Did you mean "X1 "'),
    ],
)
def test_bad_columns_are_named_with_a_value(frame, change, message):
    with pytest.raises(tq.TidyuqError, match=message):
        tq.workflow("y ~ x1", tq.linear_reg()).fit(frame(change(CLEAN)))


def test_a_few_whole_numbers_kept_as_text_are_categories(frame):
    fit = tq.workflow("y ~ .", tq.linear_reg()).fit(
        frame({"cyl": list("4468"), "y": [1.0, 1, 2, 9]})
    )
    assert list(tq.tidy(fit)["term"]) == ["(Intercept)", "cyl[T.6]", "cyl[T.8]"]


def test_duplicate_names_and_swapped_arguments_are_refused():
    with pytest.raises(tq.TidyuqError, match='more than one column named "x"'):
        tq.vfold_cv(pd.DataFrame([[1, 2]] * 20, columns=["x", "x"]))
    with pytest.raises(tq.TidyuqError, match="the table comes first"):
        tq.rmse("y", CLEAN)
    with pytest.raises(tq.TidyuqError, match="`truth` must be given by its column name"):
        tq.rmse(CLEAN, CLEAN["y"], "x1")


@pytest.mark.parametrize("name", ["^a$", "*", "Sale Price", "größe", "<script>"])
@pytest.mark.parametrize("column", list(CLEAN))
def test_odd_names_work_in_every_role(frame, column, name):
    def answers(data, x1, g, y, event):
        folds = tq.vfold_cv(data, 4, strata=event, seed=1)
        line = tq.workflow(f"`{y}` ~ `{x1}` + `{g}`", tq.linear_reg())
        covered = tq.int_conformal_cv(tq.fit_resamples(folds, line)).augment(data, level=[0.5, 0.8])
        classified = tq.fit_resamples(
            folds, tq.workflow(tq.variables(event, [y, x1]), GaussianNB())
        )
        predicted = tq.collect_predictions(classified, by=g)
        return np.r_[
            values(tq.int_metrics(covered, y, by=g), "width"),
            values(tq.brier_class(predicted, event, by=g), ".estimate"),
        ]

    renamed = CLEAN.rename(columns={column: name})
    np.testing.assert_allclose(answers(frame(renamed), *renamed), answers(CLEAN, *CLEAN))


def test_a_name_that_is_the_pandas_index_gets_that_remedy():
    with pytest.raises(tq.TidyuqError, match="reset_index"):
        tq.vfold_cv(CLEAN.set_index("g"), strata="g")


def test_tidy_lists_all_three_sets_of_a_split(frame):
    split = tq.initial_validation_split(frame(CLEAN), seed=1)
    counts = as_pandas(tq.tidy(split))[".set"].value_counts().to_dict()
    assert counts == {"training": 48, "validation": 16, "testing": 16}


@pytest.mark.parametrize(
    "groups", [[-3, 0, -3, 1], [10**12, 10**15, 10**12, 10**16], [False, True, False, None]]
)
def test_integers_and_booleans_group_by_their_values(frame, groups):
    found = tq.mae(frame({"g": groups, "y": [1, 5, 3, 9], ".pred": 0}), "y", by="g")
    assert list(found["g"]) == [groups[0], groups[1], groups[3]]
    assert list(found[".estimate"]) == [2, 5, 9]


def test_a_column_of_lists_is_read_as_categories(backend):
    cells = [["a", "b"], None, [], ["a", "b"], ["b"]]
    data = (pd.DataFrame if backend == "pandas" else pl.DataFrame)({"s": cells, "t": ["[1]"] * 5})
    lists = Table.of(data).lists("s")
    found = [None if code < 0 else list(lists.levels[code]) for code in lists.codes]
    assert (found, len(lists.levels)) == (cells, 3)
    with pytest.raises(tq.TidyuqError, match='"t" must hold lists, but holds "\\[1\\]"'):
        Table.of(data).lists("t")


def test_a_number_and_its_text_in_one_column_are_one_level():
    data = pd.DataFrame({"id": [1, 2, "1", "2", "x", None], "y": [1.0, 2, 1, 2, 3, 4]})
    held_out = [sorted(split.out_id) for split in tq.group_vfold_cv(data, "id")["splits"]]
    assert sorted(held_out) == [[0, 2], [1, 3], [4], [5]]


def test_a_date_is_one_group_in_both_libraries():
    days = pd.to_datetime(["2024-01-01", "2024-01-02"]).repeat(4)
    data = pd.DataFrame({"day": days, "y": [1.0] * 4 + [2.0] * 4, ".pred": 0.0})
    intervals = tq.int_conformal_split(data, truth="y", by="day")
    new_data = pl.from_pandas(data).cast({"day": pl.Date})
    assert intervals.predict(new_data, level=0.5)[".pred_upper"].to_list() == data["y"].tolist()


@pytest.mark.parametrize(
    ("spelling", "message"),
    [
        (lambda n: "#DIV/0!" if n == 7 else f"{n}.5", 'numbers read as text.*"#DIV/0!"'),
        (lambda n: f"$-{n}.25", "numbers read as text"),
        (lambda n: f"({n}.25)", "numbers read as text"),
        (lambda n: f"{n} kg", 'numbers read as text.*"1 kg"'),
        (lambda n: f"2024-01-{n:02}", 'dates read as text.*"2024-01-01"'),
        (lambda n: f"{n}.01.2024 12:30", "dates read as text"),
        (lambda n: f"March {n}, 2024", "dates read as text"),
    ],
)
def test_columns_that_a_reader_left_as_text_are_not_taken_for_categories(frame, spelling, message):
    data = pd.DataFrame({"y": np.arange(60.0), "x": [spelling(n) for n in range(1, 31)] * 2})
    line = tq.workflow("y ~ .", tq.linear_reg())
    with pytest.raises(tq.TidyuqError, match=f'"x" holds {message}'):
        line.fit(frame(data))
    assert len(tq.tidy(line.fit(frame(data.astype({"x": "category"}))))) == 30


@pytest.mark.parametrize("levels", [["0.5 mg", "1.5 mg"], ["01.02.2024", "01.03.2024"]])
def test_a_few_doses_or_dates_kept_as_text_are_categories(frame, levels):
    data = frame({"y": [1.0, 3.0] * 3, "x": levels * 3})
    found = tq.tidy(tq.workflow("y ~ x", tq.linear_reg()).fit(data))
    np.testing.assert_allclose(values(found, "estimate"), [1, 2])


@pytest.mark.parametrize("column", ["g", "event"])
def test_a_stray_space_does_not_make_a_level(frame, column):
    data = pd.DataFrame(linear_columns())
    data.loc[0, column] += " "
    with pytest.raises(tq.TidyuqError, match=f'"{column}" holds both "[a-z]+" and "[a-z]+ "'):
        tq.workflow("event ~ g", tq.logistic_reg()).fit(frame(data))


def test_a_row_has_one_hash_in_any_library_and_dtype_and_other_rows_have_others():
    grid = pd.MultiIndex.from_product([[0.0, 0.1, 1, 2, np.nan]] * 2 + [["a", "b", None]])
    data = grid.to_frame(index=False, name=["u", "v", "g"]).assign(flag=True)
    hashes = Table.of(data).fingerprints(list(data))
    assert len(set(hashes.tolist())) == len(data)
    other = pl.from_pandas(data.assign(u=-(0 - data["u"]))).cast(
        {"v": pl.Float32, "g": pl.Categorical}
    )
    np.testing.assert_array_equal(Table.of(other).fingerprints(list(data)), hashes)


@pytest.mark.filterwarnings("error")
def test_columns_are_added_quietly_to_a_frame_of_many_fragments():
    pieces = [pd.Series(np.arange(4.0) ** at, [7, 7, 1, 2], name=f"x{at}") for at in range(150)]
    data = pd.concat(pieces, axis=1)
    found = tq.workflow("x2 ~ x1", tq.linear_reg()).fit(data).augment(data)
    pd.testing.assert_frame_equal(found.iloc[:, :-1], data)
    np.testing.assert_allclose(found[".pred"], [-1, 2, 5, 8])


def with_attrs(data):
    data = data.copy()
    data.attrs["unit"] = "cm"
    return data


@pytest.mark.parametrize("rows", [[5, 0, 5, 9], [5, 0, 9], [2, 3, 4], [1, 3, 5, 6], [7], []])
@pytest.mark.parametrize("names", [["x1"], NUMBERS, NUMBERS + TEXTS])
@pytest.mark.parametrize(
    "change",
    [
        lambda data: data.rename_axis(index="row", columns="variable"),
        lambda data: data.set_axis(pd.RangeIndex(10, 170, 2)),
        lambda data: data.astype({"x1": "int8"}),
        lambda data: data.astype({"x1": bool}),
        lambda data: data.astype(object),
        with_attrs,
        *(FORMS[name] for name in ["shuffled index", "multi-level index", "nullable", "arrow"]),
    ],
)
def test_taken_rows_are_those_that_pandas_takes(change, names, rows):
    data, rows = change(CLEAN[names]), np.array(rows, np.intp)
    table = Table.of(data, keep=True)
    taken, expected = table.take(rows).frame, data.take(rows)
    if len(set(rows)) < len(rows) and data.index.names == [None]:
        expected.index = pd.RangeIndex(data.index.max() + 1, data.index.max() + 1 + len(rows))
    pd.testing.assert_frame_equal(taken, expected, check_index_type=True)
    assert taken.attrs == expected.attrs
    taken.iloc[:1], taken.columns.name, taken.index.names = (
        taken.iloc[-1:],
        "a",
        [None] * taken.index.nlevels,
    )
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(table)).take(rows).frame, expected)


def test_taking_rows_does_not_add_a_copy_of_the_data_to_a_pickle():
    table = Table.of(pd.DataFrame(np.zeros((10_000, 2))), keep=True)
    table.take(np.arange(3))
    assert len(pickle.dumps(table)) < 1.1 * 160_000
