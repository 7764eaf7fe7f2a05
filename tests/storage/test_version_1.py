"""Files of format 1 give what they gave, and damaged ones say what is wrong."""

import copy
import json

import pytest
from pandas.testing import assert_frame_equal
from storage_support import FILES, SAVED, new_rows, plain, read_rows

import tidyuq as tq


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved.json"


@pytest.mark.parametrize("name", FILES)
def test_files_saved_by_earlier_versions_give_their_predictions(name):
    predicted = plain(tq.load(SAVED / f"{name}.json").predict(new_rows(name)))
    expected = read_rows(SAVED / f"{name}.csv")
    if name == "logistic-two-score":  # its event was given, and comes along
        assert set(predicted.pop(".event")) == {"no"}
    assert_frame_equal(
        predicted, expected, check_dtype=False, check_like=True, rtol=1e-12, atol=1e-15
    )


def places(value, path=()):
    """The way to every part of a document; of a list, only to its first item."""
    parts = value.items() if isinstance(value, dict) else ()
    for key, part in enumerate(value[:1]) if isinstance(value, list) else parts:
        yield (*path, key)
        yield from places(part, (*path, key))


@pytest.mark.parametrize("name", FILES)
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
        ("beta-two", lambda d: d.update(version=3, input=None), "version 3.*newer.*Upgrade"),
    ],
)
def test_the_message_says_what_is_wrong(name, change, message, path):
    document = json.loads((SAVED / f"{name}.json").read_text())
    change(document)
    path.write_text(json.dumps(document))
    with pytest.raises(tq.TidyuqError, match=message):
        tq.load(path)
