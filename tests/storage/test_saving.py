import copy
import datetime
import json
import os
import pickle
import stat

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from storage_support import EXAMPLES, SAVED, plain, read_rows, rows
from support import as_pandas

import tidyuq as tq

pytestmark = pytest.mark.filterwarnings("ignore:All scores are equal")
TWO = "two classes"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved.json"


@pytest.fixture
def calibrator():
    return tq.cal_estimate_beta(rows(TWO), "y")


def new_rows(name):
    return read_rows(SAVED / f"new-{EXAMPLES[name][0].split()[0]}.csv")


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_round_trip_is_exact(name, frame, path):
    task, make = EXAMPLES[name]
    made, new = make(frame(rows(task))), frame(rows(task, 200, seed=2))
    made.pipe(tq.save, path)
    loaded, text = tq.load(str(path)), path.read_text()
    assert_frame_equal(
        as_pandas(loaded.augment(new)), as_pandas(made.augment(new)), check_exact=True
    )
    tq.save(loaded, path)
    assert path.read_text() == text
    assert type(loaded) is type(made)
    assert json.loads(text)["written_by"] == tq.__version__


@pytest.mark.parametrize("name", sorted({*EXAMPLES, *(one.stem for one in SAVED.glob("*.json"))}))
def test_files_saved_by_earlier_versions_give_their_predictions(name):
    predicted = plain(tq.load(SAVED / f"{name}.json").predict(new_rows(name)))
    expected = read_rows(SAVED / f"{name}.csv")
    if name == "logistic-two-score":  # its event was given, and comes along
        assert set(predicted.pop(".event")) == {"no"}
    assert_frame_equal(
        predicted, expected, check_dtype=False, check_like=True, rtol=1e-12, atol=1e-15
    )


@pytest.mark.parametrize(
    "classes",
    [
        [10, 20],
        [False, True],
        [0.5, 1.5],
        ["größe", '"<b>\n'],
        pd.Categorical(["b", "a"], ["b", "unused", "a"], ordered=True),
    ],
)
def test_classes_names_and_missing_groups_survive(classes, path):
    given = rows(TWO)
    y = pd.Series(classes).take((given["y"] == "yes") * 1).to_numpy()
    y = pd.Series(y, dtype=pd.Series(classes).dtype)
    data = pd.DataFrame({0: given[".pred_yes"], 1: y, 2: np.resize([1.0, np.nan], len(y))})
    data[".pred_class"] = None
    for made in (
        tq.cal_estimate_beta(data, 1, np.int64(0), by=2, event=classes[1]),
        tq.set_conformal(data, 1, 0, event=classes[1]),
    ):
        tq.save(made, path)
        assert_frame_equal(tq.load(path).predict(data), made.predict(data), check_exact=True)
        assert repr(tq.load(path)) == repr(made)


def places(value, path=()):
    """The way to every part of a document; of a list, only to its first item."""
    parts = value.items() if isinstance(value, dict) else ()
    for key, part in enumerate(value[:1]) if isinstance(value, list) else parts:
        yield (*path, key)
        yield from places(part, (*path, key))


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_file_with_any_part_lost_or_garbled_is_refused(name, path):
    document = json.loads((SAVED / f"{name}.json").read_text())
    del document["written_by"]  # no reader needs it
    for *parents, key in places(document):
        may_be_lost = isinstance(key, int) or key == "event_given"
        for garbage in ("lost", {"a": 1}, float("nan"))[may_be_lost:]:
            holder = damaged = copy.deepcopy(document)
            for parent in parents:
                holder = holder[parent]
            holder[key] = garbage
            if garbage == "lost":
                del holder[key]
            path.write_text(json.dumps(damaged))
            with pytest.raises(tq.TidyuqError, match="is damaged|not written by"):
                tq.load(path)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("isotonic-two", lambda d: d["groups"][0]["map"]["x"].reverse(), r"map\.x.*ascending"),
        ("isotonic-two", lambda d: d["groups"][0]["map"]["y"].pop(), r"map\.y.*a list of"),
        ("beta-two", lambda d: d["groups"].clear(), "`groups`"),
        ("beta-two", lambda d: d["input"].update(event="maybe"), "input.event"),
        ("beta-two", lambda d: d["groups"][0]["map"].update(type="line"), "map.type"),
        ("beta-two", lambda d: d.update(type="novelty"), '"novelty".*Upgrade'),
        ("beta-several", lambda d: d["groups"][0]["map"]["maps"].pop(), "a list of 3"),
        ("split", lambda d: d["groups"][0]["scores"].reverse(), "ascending"),
        ("split", lambda d: d.update(score="normalized"), "`spread` must be a column"),
        ("split", lambda d: d.update(spread="w"), "`spread` must be"),
        ("quantile", lambda d: d.update(level=1), "`level` must be above 0"),
        ("beta-two", lambda d: d["input"].update(columns=["p", "p"]), "a name of its own"),
        ("beta-two", lambda d: d["input"]["levels"].append("no"), "levels` must be different"),
        ("beta-two", lambda d: d.update(version=2, input=None), "version 2.*newer.*Upgrade"),
    ],
)
def test_the_message_says_what_is_wrong(name, change, message, path):
    document = json.loads((SAVED / f"{name}.json").read_text())
    change(document)
    path.write_text(json.dumps(document))
    with pytest.raises(tq.TidyuqError, match=message):
        tq.load(path)


def test_truncated_foreign_and_absent_files_are_refused(calibrator, path):
    with pytest.raises(tq.TidyuqError, match="Cannot read.*saved.json"):
        tq.load(path)
    tq.save(calibrator, path)
    whole = path.read_bytes()
    for content in (b"", whole[:100], whole[:-3], b"[1]", b"{}", pickle.dumps(calibrator)):
        path.write_bytes(content)
        with pytest.raises(tq.TidyuqError, match="saved.json.*not written by `tq.save`"):
            tq.load(path)


def test_a_failed_save_leaves_the_old_file_whole(calibrator, path, monkeypatch):
    path.write_text("old")

    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(tq.TidyuqError, match="No space left"):
        tq.save(calibrator, path)
    assert path.read_text() == "old"
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(os.name != "posix", reason="modes and links")
def test_saving_keeps_a_files_mode_and_its_links(calibrator, path):
    path.write_text("old")
    path.chmod(0o640)
    link = path.with_name("latest.json")
    link.symlink_to(path)
    tq.save(calibrator, link)
    assert repr(tq.load(path)) == repr(calibrator)
    assert stat.S_IMODE(path.stat().st_mode) == 0o640


def test_what_cannot_be_saved_is_explained(calibrator, path):
    data = rows("numbers")
    workflow = tq.workflow("y ~ low", tq.linear_reg())
    fit = workflow.fit(rows("numbers", seed=1))
    days = {"yes": datetime.date(2020, 1, 1), "no": datetime.date(2020, 1, 2)}
    dated = rows(TWO).assign(y=lambda d: d["y"].map(days), p=lambda d: d[".pred_yes"])[["y", "p"]]
    cv_plus = tq.int_conformal_cv(tq.fit_resamples(tq.vfold_cv(data, seed=1), workflow))
    for x, where, message in [
        (tq.int_conformal_split(data, fit), path, "holds a fitted model"),
        (cv_plus, path, "pickle"),
        (fit, path, "pickle"),
        (path, calibrator, "`x` must be"),
        (calibrator, None, "`path` must be"),
        (calibrator, path / "no" / "folder.json", "Cannot write"),
        (calibrator, path.parent, "Cannot write"),
        (tq.set_conformal(dated, "y", "p", event=days["yes"]), path, "Convert the outcome"),
    ]:
        with pytest.raises(tq.TidyuqError, match=message):
            tq.save(x, where)
    assert not list(path.parent.iterdir())
