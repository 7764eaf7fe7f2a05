"""Every fitted thing comes back as it was, from this release and from earlier ones."""

import dataclasses
import importlib
import importlib.metadata
import inspect
import json
import pkgutil
import typing
from zipfile import ZipFile

import pytest
from pandas.testing import assert_frame_equal
from saved_examples import (
    EXAMPLES,
    FIELDS,
    FOLDER,
    FORMULA,
    fields_of,
    results_of,
    rows_of,
    stored_rows,
)
from storage_support import plain, read_rows
from support import as_pandas

import tidyuq as tq
from tidyuq.formula.encoding import Encoder
from tidyuq.intervals.base import LevelMethod
from tidyuq.predictions.columns import Columns
from tidyuq.storage.forms import FORMS
from tidyuq.storage.graph import record_builder, record_name, saved_fields
from tidyuq.storage.records import RECORDS
from tidyuq.workflows.fits import SplitModels
from tidyuq.workflows.step import HoldsStep

pytestmark = [
    pytest.mark.filterwarnings("ignore::tidyuq.TidyuqWarning"),  # the examples are tiny
    pytest.mark.filterwarnings("ignore:Trying to unpickle estimator"),
]
STORE = "Run `python tests/saved_examples.py`."
MODEL_LIBRARIES = ("sklearn", "statsmodels", "torch")


def document_of(path):
    with ZipFile(path) as archive:
        return json.loads(archive.read("tidyuq.json"))


def skip_without_torch(name):
    if name.startswith("network"):
        pytest.importorskip("torch")


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_round_trip_is_exact(name, frame, tmp_path):
    skip_without_torch(name)
    kind, make = EXAMPLES[name]
    made, new = make(frame(rows_of(kind))), frame(rows_of(kind, 2 if "full" in name else 50, 2))
    made.pipe(tq.save, tmp_path / "saved.tq")
    loaded = tq.load(str(tmp_path / "saved.tq"), trusted=FORMULA)
    found, expected = (as_pandas(results_of(name, one, new)) for one in (loaded, made))
    assert_frame_equal(found, expected, check_exact=True)
    assert (type(loaded), repr(loaded)) == (type(made), repr(made))


@pytest.mark.parametrize("name", sorted({*EXAMPLES, *(one.stem for one in FOLDER.glob("*.tq"))}))
def test_stored_files_give_their_predictions(name):
    skip_without_torch(name)
    path = FOLDER / f"{name}.tq"
    assert path.exists(), STORE
    new = read_rows(stored_rows(EXAMPLES[name][0]))
    try:
        found = plain(results_of(name, tq.load(path, trusted=FORMULA), new))
    except Exception:
        # No library promises to take the state of its earlier versions.
        for library, version in document_of(path)["written_by"].items():
            if (
                library in MODEL_LIBRARIES
                and importlib.import_module(library).__version__ != version
            ):
                pytest.skip(f"holds a model of {library} {version}")
        raise
    expected = read_rows(path.with_suffix(".csv"))
    tolerance = 1e-5 if name.startswith("network") else 1e-9
    assert_frame_equal(found, expected, check_dtype=False, rtol=tolerance, atol=1e-15)


def test_each_class_still_takes_the_fields_that_files_have():
    pytest.importorskip("torch")
    pinned = json.loads(FIELDS.read_text())
    assert pinned.keys() <= RECORDS.keys(), "A name stays, whatever becomes of its class."
    for name, stored in pinned.items():
        current = fields_of(name)
        assert stored.keys() <= current.keys(), f"Files hold a field that {name} has lost."
        needed = {field for field, has_default in current.items() if not has_default}
        always_stored = {field for field, may_lack in stored.items() if not may_lack}
        assert needed <= always_stored, f"A field that older files lack needs a default in {name}."
    assert {name: set(fields_of(name)) for name in RECORDS} == {
        name: set(stored) for name, stored in pinned.items()
    }, STORE


def test_some_stored_file_holds_each_fitted_class():
    pytest.importorskip("torch")
    held = {node["type"] for path in FOLDER.glob("*.tq") for node in document_of(path)["nodes"]}
    held.add("EveryOtherColumn")  # only a pickle of 0.4.0 gives one
    others = [record_builder(name) for name in RECORDS if name not in held]
    # Full conformal intervals keep an unfitted model, and take long with most.
    assert [kind for kind in others if tq.Model not in getattr(kind, "__mro__", ())] == []


def test_no_two_types_share_a_name():
    names = [*RECORDS, *(form.name for form in FORMS)]
    assert len(set(names)) == len(names)


def _mentioned(hint):
    hint = getattr(hint, "__value__", getattr(hint, "__bound__", hint))
    yield typing.get_origin(hint) or hint
    for part in typing.get_args(hint):
        yield from _mentioned(part)


def _family(kind):
    yield kind
    for child in kind.__subclasses__():
        yield from _family(child)


def _is_made(kind):
    """Whether it is a class of tidyuq that has instances of its own."""
    is_ours = isinstance(kind, type) and kind.__module__.startswith("tidyuq.")
    return is_ours and not inspect.isabstract(kind) and not typing.is_protocol(kind)


def test_every_fitted_class_is_listed():
    pytest.importorskip("torch")
    for module in pkgutil.walk_packages(tq.__path__, "tidyuq."):
        importlib.import_module(module.name)
    bases = (
        tq.Model,
        tq.FittedModel,
        tq.FittedStep,
        HoldsStep,
        LevelMethod,
        Encoder,
        SplitModels,
        Columns,
    )
    needed = {kind for base in bases for kind in _family(base) if kind is not base}
    for kind in filter(dataclasses.is_dataclass, map(record_builder, RECORDS)):
        for field in dataclasses.fields(kind):
            needed |= {one for one in _mentioned(field.type) if field.init and _is_made(one)}
    missing = [kind for kind in needed if _is_made(kind) and record_name(kind) is None]
    # A base class need not be, if its subclasses are.
    assert [kind for kind in missing if not any(map(record_name, _family(kind)))] == []


def test_a_listed_class_keeps_its_state_in_fields():
    pytest.importorskip("torch")
    for kind in filter(inspect.isclass, map(record_builder, RECORDS)):
        assert set(inspect.signature(kind).parameters) == set(saved_fields(kind)), kind
