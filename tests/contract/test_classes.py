"""Classes go by name, and a result that depends on the event says which it is."""

import numpy as np
import pandas as pd
import pytest
from contract_data import Names, assert_same, differ, numbers
from contract_examples import each, usual_frames
from support import make_frame

import tidyuq as tq


def has_classes(example):
    return "label" in example.columns or ".pred_yes" in example.columns


def scores_probabilities(example):
    return {"label", ".pred_yes"} <= set(example.columns)


@each(has_classes)
def test_any_class_names_work(example, backend):
    expected = example.frames(example.rows(), Names(event="yes"))
    for no, yes in [("2+", "low risk"), ("lower", "upper"), ("$10%-$20%", "<b>")]:
        names = Names({"no": no, "yes": yes}, event=yes)
        found = example.frames(make_frame(names.spell(example.rows()), backend), names)
        np.testing.assert_allclose(numbers(found), numbers(expected), atol=1e-9)


@each(lambda example: has_classes(example) and "random" not in example.name)
def test_the_order_of_columns_and_of_declared_levels_does_not_matter(example, backend):
    rows = example.rows().iloc[:, ::-1]
    texts = {"label", ".pred_class"} & set(rows)
    declared = rows.astype(dict.fromkeys(texts, pd.CategoricalDtype(["yes", "no"])))
    assert_same(example.frames(make_frame(declared, backend)), usual_frames(example.name))


@each(scores_probabilities)
def test_one_of_two_probability_columns_is_enough(example):
    for absent in (".pred_no", ".pred_yes"):
        found = example.frames(example.rows().drop(columns=absent))
        ignored = [absent, f"{absent}_lower", f"{absent}_upper"]
        assert_same(found, usual_frames(example.name), ignore=ignored)


@each(lambda example: has_classes(example) and "event" in example.parameters)
def test_the_default_event_is_yes_and_a_result_that_depends_on_it_names_it(example):
    yes, no = (example.frames(example.rows(), event=event) for event in ("yes", "no"))
    assert not differ(yes, usual_frames(example.name))
    if differ(yes, no):
        assert "no" in set(no[0][".event"])
        assert "yes" in set(usual_frames(example.name)[0][".event"])


@each(lambda example: has_classes(example) and "event" in example.parameters)
def test_an_event_that_is_no_class_is_refused(example):
    with pytest.raises(tq.TidyuqError, match='"maybe"'):
        example.frames(example.rows(), event="maybe")


@each(scores_probabilities)
def test_classes_spelt_otherwise_than_their_columns_are_shown_both_ways(example):
    rows = example.rows().rename(columns={".pred_no": ".pred_NO", ".pred_yes": ".pred_YES"})
    with pytest.raises(tq.TidyuqError, match='(?=.*(NO|YES)")(?=.*(no|yes)")'):
        example.frames(rows)


@each(lambda example: {"label", "x"} <= set(example.columns))
def test_a_class_named_class_is_refused(example):
    names = Names({"no": "class"})
    with pytest.raises(tq.TidyuqError, match='"class".*Rename'):
        example.frames(names.spell(example.rows()), names)
