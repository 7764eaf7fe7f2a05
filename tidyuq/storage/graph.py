"""Any fitted thing as a list of JSON nodes, and back.

A value is a JSON scalar, a list, or `{"node": i}`. What is shared is written once. A node's `type`
says how it is built:

- one of tidyuq's `RECORDS`, from its fields by name;
- one of the `FORMS`, from its parts;
- `array` or `bytes`, from a part of the archive;
- `code`, a trusted class or function, by its name;
- `object`, an instance of a trusted class, from the state that the class gives for it. That of
  XGBoost, LightGBM and CatBoost holds the model in the library's own format;
- `call`, the same for a class that must be called to make an instance, if the user trusts it;
- `compiled`, from skops, for the compiled types of scikit-learn, SciPy and NumPy, such as trees.

skops does not get whole estimators, since it cannot hold pandas objects, changes dicts whose keys
are not text or numbers, and would write the names of our classes as they are today.
"""

import copyreg
import inspect
import io
import math
import pkgutil
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from functools import cache, partial
from typing import Any
from zipfile import ZipFile

import numpy as np

from tidyuq._core.checks import show
from tidyuq._core.errors import TidyuqError
from tidyuq._core.forms import Form
from tidyuq._core.objects import Array
from tidyuq.storage.archive import read_array, refuse_packed
from tidyuq.storage.errors import UnknownType
from tidyuq.storage.forms import FORMS
from tidyuq.storage.records import RECORDS
from tidyuq.storage.trust import Trust, name_of

type Node = dict[str, Any]

_COMPILED = "compiled.skops"
_FORM_NAMED = {form.name: form for form in FORMS}
_RECORD_AT = {f"tidyuq.{path}": name for name, path in RECORDS.items()}
_PLAIN_NODES = ("array", "bytes", "code", "object", "call", "compiled")
_KNOWN_TO_SKOPS = ("numpy", "scipy", "sklearn", "_loss")
_NEW = vars(copyreg)["__newobj__"]


def record_name(kind: type) -> str | None:
    """What files call one of tidyuq's classes."""
    return _RECORD_AT.get(name_of(kind))


def record_builder(name: str) -> Any:
    """The class of a record, or the function that builds a retired one's successor."""
    return pkgutil.resolve_name(f"tidyuq.{RECORDS[name]}")


def saved_fields(kind: type) -> list[str]:
    """The fields of a record. A class that is no dataclass has no state."""
    return [one.name for one in fields(kind) if one.init] if is_dataclass(kind) else []


@cache
def _form_of(kind: type) -> Form | None:
    return next((form for form in FORMS if form.takes(kind)), None)


class Writer:
    """Takes values apart. `nodes` and `parts` are then all that a file needs."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.parts: dict[str, Array | bytes] = {}
        self.code: dict[str, Any] = {}
        """The classes and functions that the nodes name."""
        self._compiled: list[Any] = []
        # Each value is kept beside its place, so that no later one takes its id.
        self._written: dict[int, tuple[int, object]] = {}

    def write(self, root: object) -> None:
        """`root` becomes the first node."""
        self._value(root)
        if self._compiled:
            import skops.io

            self.parts[_COMPILED] = skops.io.dumps(self._compiled)

    def _value(self, value: Any) -> Any:
        kind = type(value)
        if value is None or kind in (bool, int, str) or (kind is float and math.isfinite(value)):
            return value
        if kind is list:
            return [self._value(item) for item in value]
        if id(value) not in self._written:
            node: Node = {}
            self._written[id(value)] = len(self.nodes), value
            self.nodes.append(node)
            node.update(self._node(value))
        return {"node": self._written[id(value)][0]}

    def _node(self, value: Any) -> Node:
        kind: Any = type(value)
        if kind in (np.ndarray, np.memmap) and not value.dtype.hasobject:
            # Rows or columns stay adjacent, which decides how a product is rounded.
            return self._part("array", value if value.flags.forc else value.copy("K"), "npy")
        if kind is bytes:
            return self._part("bytes", value, "bin")
        if (name := record_name(kind)) is not None:
            kept = value.for_saving() if hasattr(value, "for_saving") else value
            found = {one: self._value(getattr(kept, one)) for one in saved_fields(kind)}
            return {"type": name, "fields": found}
        if (form := _form_of(kind)) is not None:
            return {"type": form.name, "parts": self._value(list(form.parts(value)))}
        if isinstance(value, type) or inspect.isroutine(value):
            return {"type": "code", "name": self._name(value)}
        return self._object(value)

    def _part(self, kind: str, content: Array | bytes, suffix: str) -> Node:
        name = f"{len(self.parts)}.{suffix}"
        self.parts[name] = content
        return {"type": kind, "part": name}

    def _object(self, value: Any) -> Node:
        """By Python's copying protocol: how to make one, and what to fill it with."""
        described = f"a {name_of(type(value))}"
        try:
            recipe: Any = value.__name__ if isinstance(value, np.ufunc) else value.__reduce_ex__(4)
        except TypeError as error:
            raise _unsavable(f"{described} ({error})", _LEAVE_IT_OUT) from error
        is_plain = recipe[0] is _NEW
        if not is_plain and type(value).__module__.partition(".")[0] in _KNOWN_TO_SKOPS:
            self._compiled.append(value)
            return {"type": "compiled", "place": len(self._compiled) - 1}
        if isinstance(recipe, str):
            raise _unsavable(described, _LEAVE_IT_OUT)
        maker, arguments, *rest = recipe
        state, items, pairs = [*rest, None, None, None][:3]
        maker, *arguments = arguments if is_plain else (maker, *arguments)
        return {
            "type": "object" if is_plain else "call",
            "name": self._name(maker),
            "arguments": self._value(arguments),
            "state": self._value(state),
            "items": self._value(list(items or ())),
            "pairs": self._value([list(pair) for pair in pairs or ()]),
        }

    def _name(self, code: Any) -> str:
        owner = getattr(code, "__self__", None)
        if not isinstance(code, type) and owner is not None and not inspect.ismodule(owner):
            raise _unsavable(f"the method {code.__qualname__}", _DEFINE_IT)
        name = name_of(code)
        if name.startswith("tidyuq."):
            raise _unsavable(f"a {name}, which is not among tidyuq's saved classes", _LEAVE_IT_OUT)
        if "<lambda>" in name or "<locals>" in name:
            what = "a lambda" if name.endswith("<lambda>") else "code defined inside a function"
            raise _unsavable(f"{what} ({name})", _DEFINE_IT)
        self.code[name] = code
        return name


_LEAVE_IT_OUT = "Have the class that holds it leave it out, in `__getstate__`."
_DEFINE_IT = (
    "A file holds no code, only names. Define it with `def` or `class` at the top of a module, fit "
    "again, and name it in `tq.load(..., trusted=)`."
)


def _unsavable(what: str, remedy: str) -> TidyuqError:
    return TidyuqError(f"`x` cannot be saved, since it holds {what}. {remedy}")


class Reader:
    """Builds nodes, once all that they name has been found trustworthy."""

    def __init__(self, nodes: list[Node], archive: ZipFile, trust: Trust) -> None:
        self._nodes, self._archive, self._trust = nodes, archive, trust
        self._built: dict[int, Any] = {}
        self._compiled: list[Any] = []
        self._unread = set(archive.namelist())

    def read(self) -> Any:
        """The first node."""
        for kind in {node["type"] for node in self._nodes}:
            if kind not in RECORDS and kind not in _FORM_NAMED and kind not in _PLAIN_NODES:
                raise UnknownType(f"it holds a part of the unknown type {show(kind)}")
        names, calls = self._names("code", "object"), self._names("call")
        if _COMPILED in self._unread:
            import skops.io

            content = self._archive.read(_COMPILED)
            refuse_packed(ZipFile(io.BytesIO(content)).infolist(), len(content))
            further = skops.io.get_untrusted_types(data=content)
            # What skops builds would escape `_check_formulas`.
            calls |= {name for name in further if name.startswith("statsmodels.")}
            self._trust.check(names | set(further), calls)
            self._compiled = skops.io.loads(content, trusted=further)
        else:
            self._trust.check(names, calls)
        root = self._value({"node": 0})
        for built in self._built.values():
            self._check_formulas(built)
        return root

    def _names(self, *types: str) -> set[str]:
        return {node["name"] for node in self._nodes if node["type"] in types}

    def _value(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._value(item) for item in value]
        if not isinstance(value, dict):
            return value
        place = value["node"]
        if place not in self._built:
            self._built[place] = self._node(self._nodes[place], place)
        return self._built[place]

    def _node(self, node: Node, place: int) -> Any:
        match node["type"]:
            case "array":
                return read_array(self._archive, self._once(node["part"]))
            case "bytes":
                return self._archive.read(self._once(node["part"]))
            case "code":
                return self._trust.find(node["name"])
            case "compiled":
                return self._compiled[node["place"]]
            case "object" | "call":
                return self._object(node, place)
            case name if name in RECORDS:
                return self._record(name, node["fields"])
            case name:
                return _FORM_NAMED[name].build(*self._value(node["parts"]))

    def _once(self, part: str) -> str:
        """A part that many nodes could read would let a small file fill the memory."""
        self._unread.remove(part)
        return part

    def _record(self, name: str, given: Mapping[str, Any]) -> Any:
        build = record_builder(name)
        if unknown := given.keys() - _parameters(build):
            raise UnknownType(f"its {name} has the unknown field {show(min(unknown))}")
        return build(**{field: self._value(value) for field, value in given.items()})

    def _object(self, node: Node, place: int) -> Any:
        maker, arguments = self._trust.find(node["name"]), self._value(node["arguments"])
        made = maker(*arguments) if node["type"] == "call" else maker.__new__(maker, *arguments)
        # It is known before its state is, which may refer back to it.
        self._built[place] = made
        for item in self._value(node["items"]):
            made.append(item)
        for key, item in self._value(node["pairs"]):
            made[key] = item
        if (state := self._value(node["state"])) is None:
            return made
        if hasattr(type(made), "__setstate__"):
            if node["name"].startswith("statsmodels."):
                state = dict(state)  # so that the text that is checked is the text that it gets
                if "formula" in state:
                    self._trust.check_formula(state["formula"])  # which it is about to evaluate
            made.__setstate__(state)
            return made
        attributes, slots = state if isinstance(state, tuple) else (state, {})
        if attributes:
            vars(made).update(attributes)
        for name, value in slots.items():
            object.__setattr__(made, name, value)
        return made

    def _check_formulas(self, built: Any) -> None:
        """To predict, statsmodels evaluates any formula that a model has, or will be given."""
        if isinstance(built, partial) and "formula" in built.keywords:
            self._trust.check_formula(built.keywords["formula"])
        is_theirs = name_of(type(built)).startswith("statsmodels.")
        if is_theirs and hasattr(getattr(built, "model", None), "formula"):
            self._trust.check_formula(built.model.formula)


@cache
def _parameters(build: Any) -> frozenset[str]:
    return frozenset(inspect.signature(build).parameters)
