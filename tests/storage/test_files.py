"""The file as a whole: what it records, and what happens when it is damaged or cannot be made."""

import datetime
import json
import os
import pickle
import pkgutil
import re
import stat
import sys
from types import ModuleType
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from pandas.testing import assert_frame_equal
from sklearn.linear_model import Ridge
from storage_support import rows

import tidyuq as tq

TWO = "two classes"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved.tq"


@pytest.fixture
def calibrator():
    return tq.cal_estimate_isotonic(rows(TWO), "y")


def rewrite(path, change=lambda document: None, compression=ZIP_STORED, **further):
    """Change a file's document or add parts, as another program might, with valid checksums."""
    with ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    document = json.loads(parts.pop("tidyuq.json"))
    change(document)
    with ZipFile(path, "w") as archive:
        archive.writestr("tidyuq.json", json.dumps(document))
        for name, content in (parts | further).items():
            archive.writestr(name, content, compression)


def fields(document, kind):
    return next(node["fields"] for node in document["nodes"] if node["type"] == kind)


@pytest.mark.parametrize(
    "classes",
    [
        [10, 20],
        [False, True],
        [0.5, 1.5],
        [datetime.date(2020, 1, 1), datetime.date(2020, 1, 2)],
        list(pd.to_datetime(["2020-01-01", "2020-06-01"]).tz_localize("Europe/Paris")),
        pd.cut([0, 1], 2),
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


def test_the_file_records_what_wrote_it(path):
    import sklearn

    tq.save(tq.workflow("y ~ low", Ridge()).fit(rows("numbers")), path)
    with ZipFile(path) as archive:
        versions = json.loads(archive.read("tidyuq.json"))["written_by"]
    assert list(versions) == ["tidyuq", "python", "numpy", "scipy", "sklearn"]
    assert (versions["tidyuq"], versions["sklearn"]) == (tq.__version__, sklearn.__version__)


def test_saving_what_was_loaded_gives_the_same_bytes(calibrator, path):
    tq.save(calibrator, path)
    first = path.read_bytes()
    tq.save(tq.load(path), path)
    assert path.read_bytes() == first


def test_the_name_of_the_file_is_free(calibrator, tmp_path):
    tq.save(calibrator, tmp_path / "calibrator.json")
    assert repr(tq.load(tmp_path / "calibrator.json")) == repr(calibrator)


def test_truncated_foreign_and_absent_files_are_refused(calibrator, path):
    with pytest.raises(tq.TidyuqError, match="Cannot read.*saved.tq"):
        tq.load(path)
    tq.save(calibrator, path)
    whole = path.read_bytes()
    for length in range(2, len(whole), 37):
        path.write_bytes(whole[:length])
        with pytest.raises(tq.TidyuqError, match="saved.tq. is damaged: it is cut short"):
            tq.load(path)
    with path.open("wb") as file:
        np.savez(file, x=[1])
    for content in (path.read_bytes(), b"", b"[1]", b"{}", b'{"format": "tid', b"y,x\n1,2"):
        path.write_bytes(content)
        with pytest.raises(tq.TidyuqError, match="saved.tq.*not written by `tq.save`"):
            tq.load(path)


def test_a_changed_bit_is_refused_or_changes_nothing(calibrator, path):
    tq.save(calibrator, path)
    whole, refused = path.read_bytes(), 0
    places = range(0, len(whole), 3)
    for place in places:
        path.write_bytes(
            whole[:place] + bytes([whole[place] ^ 1 << place % 8]) + whole[place + 1 :]
        )
        try:
            loaded = tq.load(path)
        except tq.TidyuqError:
            refused += 1
        else:  # as for a date in the archive's index
            assert pickle.dumps(loaded) == pickle.dumps(tq.load(_written(whole, path)))
    assert refused > 0.8 * len(places)


def _written(content, path):
    path.write_bytes(content)
    return path


def test_a_file_that_would_unpack_to_more_than_its_size_is_refused(calibrator, path):
    tq.save(calibrator, path)
    rewrite(path, compression=ZIP_DEFLATED, zeros=bytes(10_000_000))
    with pytest.raises(tq.TidyuqError, match="would unpack to 10,00"):
        tq.load(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.update(version=3, nodes=None), "version 3.*newer.*Upgrade"),
        (lambda d: d["nodes"][1].update(type="Novelty"), 'later release.*"Novelty".*Upgrade'),
        (lambda d: fields(d, "Polyline").update(tilt=1), 'later release.*Polyline.*"tilt"'),
        (lambda d: fields(d, "Polyline").pop("values"), "cannot be loaded.*'values'.*tidyuq 0"),
    ],
)
def test_the_message_says_what_is_wrong(change, message, calibrator, path):
    tq.save(calibrator, path)
    rewrite(path, change)
    with pytest.raises(tq.TidyuqError, match=message):
        tq.load(path)


def test_a_field_that_an_older_file_lacks_takes_its_default(calibrator, path):
    tq.save(calibrator, path)
    rewrite(path, lambda d: fields(d, "Classes").pop("event_was_given"))
    assert_frame_equal(tq.load(path).predict(rows(TWO)), calibrator.predict(rows(TWO)))


def test_a_pickle_is_refused_unless_allowed(calibrator, path):
    path.write_bytes(pickle.dumps(calibrator))
    with pytest.raises(tq.TidyuqError, match="is a pickle.*allow_pickle=True"):
        tq.load(path)
    with pytest.raises(tq.TidyuqError, match="must be True or False"):
        tq.load(path, allow_pickle="no")


def test_wrong_arguments_are_explained(calibrator, path):
    for x, where, message in [
        (tq.workflow("y ~ low", tq.linear_reg()), path, "Fit a workflow first"),
        (Ridge().fit([[0], [1]], [0, 1]), path, "tq.prefit"),
        (path, calibrator, "`x` must be"),
        (calibrator, None, "`path` must be"),
        (calibrator, path / "no" / "folder.tq", "Cannot write"),
        (calibrator, path.parent, "Cannot write"),
    ]:
        with pytest.raises(tq.TidyuqError, match=message):
            tq.save(x, where)
    assert not list(path.parent.iterdir())


FORMULA = "y ~ np.exp(w)"


@pytest.fixture
def with_formula(path):
    """A file that holds a model with a statsmodels formula."""
    tq.save(tq.prefit(smf.ols(FORMULA, rows("numbers")).fit(), "y"), path)
    return path


def assert_needs_trust(path):
    with pytest.raises(tq.TidyuqError, match=re.escape(f'trusted=["{FORMULA}"]')):
        tq.load(path)


def test_a_formula_is_checked_before_it_is_read_even_in_a_state_of_pairs(with_formula, monkeypatch):
    def as_pairs(document):
        nodes = document["nodes"]
        data = next(one for one in nodes if one.get("name", "").endswith("PandasData"))
        data["state"] = nodes[data["state"]["node"]]["parts"][0]
        assert ["formula", FORMULA] in data["state"]

    rewrite(with_formula, as_pairs)
    assert len(tq.load(with_formula, trusted=FORMULA).predict([{"w": 1}])) == 1
    states = []
    monkeypatch.setattr("statsmodels.base.data.ModelData.__setstate__", states.append)
    assert_needs_trust(with_formula)
    assert not states


def test_a_models_formula_is_checked_whatever_the_file_calls_its_results(with_formula, monkeypatch):
    monkeypatch.setitem(sys.modules, "aliases", aliases := ModuleType("aliases"))
    trusted = []

    def under_aliases(document):
        nodes = document["nodes"]
        for node in nodes:
            kind = node.get("name", "").rpartition(".")[2]
            if "Results" in kind:
                setattr(aliases, kind, pkgutil.resolve_name(node["name"]))
                node["name"] = f"aliases.{kind}"
                trusted.append(node["name"])
            elif kind == "OLS":  # its data keeps the formula that is trusted
                pairs = nodes[node["state"]["node"]]["parts"][0]
                pairs.append(["formula", "y ~ w"])

    rewrite(with_formula, under_aliases)
    with pytest.raises(tq.TidyuqError, match=re.escape('trusted=["y ~ w"]')):
        tq.load(with_formula, trusted=[FORMULA, *trusted])
    assert (
        tq.load(with_formula, trusted=[FORMULA, "y ~ w", *trusted]).model.model.formula == "y ~ w"
    )
