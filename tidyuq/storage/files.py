"""`save` and `load`."""

import json
import os
import pickle
import platform
import secrets
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile

from tidyuq import __version__
from tidyuq._core.checks import show
from tidyuq._core.errors import TidyuqError
from tidyuq.storage.archive import DOCUMENT, SIGNATURE, refuse_packed, write_archive
from tidyuq.storage.errors import Damaged, UnknownType, Untrusted
from tidyuq.storage.graph import Reader, Writer, record_name
from tidyuq.storage.trust import Trust
from tidyuq.workflows.step import FittedStep

FORMAT_VERSION = 2
type Code = type | Callable[..., Any] | str


def save(x: object, path: str | os.PathLike[str]) -> None:
    """Write anything fitted to one file, which holds data and names, and no code.

    Every later version of tidyuq reads the file, and what it loads gives the same predictions.
    The file is read back before it takes its place, so what cannot be loaded is refused now. If
    saving fails, any file that was at `path` stays whole.

    Parameters
    ----------
    x : Fit, Calibrator, Intervals, PredictionSets or another fitted thing
        With any model inside it. Your own classes and functions are saved by name, so they must
        be defined at the top of a module. A lambda has no name.
    path : str or path

    Examples
    --------
    >>> import tempfile, pandas as pd, tidyuq as tq
    >>> rows = pd.DataFrame({"x": [0, 1, 2, 3], "y": [1, 3, 5, 7]})
    >>> fit = tq.workflow("y ~ x", tq.linear_reg()).fit(rows)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     tq.save(fit, f"{folder}/line.tq")
    ...     tq.load(f"{folder}/line.tq").predict(pd.DataFrame({"x": [10]}))
       .pred
    0   21.0
    """
    if record_name(type(x)) is None and not isinstance(x, FittedStep):
        raise TidyuqError(
            "`x` must be something fitted, such as a fit, a calibrator, intervals or sets, not "
            f"{show(x)}. Fit a workflow first, and wrap another library's model with `tq.prefit`."
        )
    target, writer = _checked(path), Writer()
    with _refusing_unsavable():
        writer.write(x)
    document = {
        "format": "tidyuq",
        "version": FORMAT_VERSION,
        "written_by": _versions(writer.code),
        "nodes": writer.nodes,
    }
    try:
        with _replacing(target.resolve()) as file:
            write_archive(file, document, writer.parts)
            with _refusing_unsavable():
                Reader(writer.nodes, ZipFile(file), Trust(writer.code, is_blind=True)).read()
    except OSError as error:
        raise TidyuqError(
            f"Cannot write {show(str(path))}: {error.strerror or error}. Give a `path` to a file "
            "in a folder that exists and can be written to."
        ) from error


def load(
    path: str | os.PathLike[str],
    *,
    trusted: Code | Iterable[Code] | None = None,
    allow_pickle: bool = False,
) -> Any:
    """Read what `save` wrote, in this or any earlier version.

    The file holds no code, and can name only what the manual lists or `trusted` adds.

    Parameters
    ----------
    path : str or path
    trusted : list of classes, functions or their full names, optional
        What the file may use beyond tidyuq and the models of scikit-learn, XGBoost, LightGBM,
        CatBoost, statsmodels and PyTorch: your own `Model`, `Step` or transformer, say. Anything
        else is refused by name, before it is imported. A formula of statsmodels is Python code, so
        its text must be listed too.
    allow_pickle : bool
        Whether to open a pickle, such as one written with tidyuq 0.4.0. A pickle can run any code,
        so allow only your own.

    Returns
    -------
    Fit, Calibrator, Intervals, PredictionSets, or whatever else was saved

    Examples
    --------
    >>> import tempfile, pandas as pd, tidyuq as tq
    >>> errors = pd.DataFrame({"y": range(1, 20), ".pred": 0})
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     tq.save(tq.int_conformal_split(errors, truth="y"), f"{folder}/intervals.tq")
    ...     tq.load(f"{folder}/intervals.tq")
    <intervals: split conformal for y, from 19 calibration rows>
    """
    source, name, trust = _checked(path), show(str(path)), Trust.of(trusted)
    if not isinstance(allow_pickle, bool):
        raise TidyuqError(f"`allow_pickle` must be True or False, not {show(allow_pickle)}.")
    try:
        file = source.open("rb")
    except OSError as error:
        raise TidyuqError(f"Cannot read {name}: {error.strerror}. Check `path`.") from error
    with file, _explaining(name):
        start = file.peek().lstrip(b"\xef\xbb\xbf \t\r\n")
        if start.startswith(SIGNATURE):
            return _read_archive(file, name, trust)
        if start.startswith(b"{"):
            from tidyuq.storage.version1 import read_document

            return read_document(_document(file.read(), name))
    if allow_pickle:
        from tidyuq.storage.pickles import load_pickle

        return load_pickle(source)
    if start.startswith(pickle.PROTO):
        raise TidyuqError(
            f"{name} is a pickle, which can run any code, and was not written by `tq.save`. If it "
            "is your own, open it with `allow_pickle=True`, and save it again with `tq.save`."
        )
    raise _foreign(name)


def _read_archive(file: IO[bytes], name: str, trust: Trust) -> Any:
    with _as_damage("it is cut short, or has been changed"):
        size, archive = file.seek(0, os.SEEK_END), ZipFile(file)
        if DOCUMENT not in archive.namelist():
            raise _foreign(name)
        # The version comes first, since a later one may pack its other parts.
        refuse_packed([archive.getinfo(DOCUMENT)], size)
        document = _document(archive.read(DOCUMENT), name)
        refuse_packed(archive.infolist(), size)
        versions = ", ".join(f"{key} {value}" for key, value in document["written_by"].items())
        if (part := archive.testzip()) is not None:
            raise Damaged(f"its part {show(part)} has been changed")
    try:
        return Reader(document["nodes"], archive, trust).read()
    except Damaged, Untrusted:
        raise
    except Exception as error:  # the libraries' own code builds their models
        raise TidyuqError(
            f"{name} cannot be loaded here ({type(error).__name__}: {error}). It was written with "
            f"{versions}. Install what it needs at those versions, make your own classes "
            "importable, or restore the file."
        ) from error


def _document(content: bytes, name: str) -> dict[str, Any]:
    """The JSON of any version that this release reads."""
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise TidyuqError(
            f"{name} is damaged, or was not written by `tq.save`: it is not complete JSON "
            f"({error}). Restore it, or save the object again."
        ) from error
    if not isinstance(document, dict) or document.get("format") != "tidyuq":
        raise _foreign(name)
    if type(version := document.get("version")) is not int or version < 1:
        raise Damaged("`version` must be a whole number from 1")
    if version > FORMAT_VERSION:
        raise TidyuqError(
            f"{name} has format version {version}, which is newer than this tidyuq reads "
            f"({FORMAT_VERSION}). Upgrade tidyuq."
        )
    return document


def _versions(code: Iterable[str]) -> dict[str, str]:
    """Those of Python, and of each library that computes the predictions."""
    libraries = sorted({"numpy", "scipy", *(name.partition(".")[0] for name in code)})
    found = {name: getattr(sys.modules.get(name), "__version__", None) for name in libraries}
    known = {name: str(version) for name, version in found.items() if version is not None}
    return {"tidyuq": __version__, "python": platform.python_version(), **known}


def _foreign(name: str) -> TidyuqError:
    return TidyuqError(f"{name} is damaged, or was not written by `tq.save`. Check `path`.")


@contextmanager
def _as_damage(what: str) -> Iterator[None]:
    """zipfile has no one error for a damaged archive."""
    try:
        yield
    except Damaged, TidyuqError:
        raise
    except Exception as error:
        raise Damaged(f"{what} ({error})") from error


@contextmanager
def _explaining(name: str) -> Iterator[None]:
    try:
        yield
    except Untrusted as error:
        raise TidyuqError(
            f"{name} needs code that tidyuq does not vouch for. If you know and trust all of it, "
            f"load the file with `trusted={json.dumps(error.args, ensure_ascii=False)}`, beside "
            "any that you gave."
        ) from None
    except UnknownType as error:
        raise TidyuqError(
            f"{name} is damaged, or needs a later release: {error}. Upgrade tidyuq, or restore "
            "the file."
        ) from error
    except Damaged as error:
        raise TidyuqError(
            f"{name} is damaged: {error}. Restore it, or save the object again."
        ) from error


@contextmanager
def _refusing_unsavable() -> Iterator[None]:
    try:
        yield
    except TidyuqError:
        raise
    except Exception as error:  # any class can have its own way to fail
        raise TidyuqError(
            f"`x` cannot be saved, since a part of it cannot be rebuilt from data "
            f"({type(error).__name__}: {error}). Give your own classes a `__getstate__` and "
            "`__setstate__` that use arrays, frames, numbers and text."
        ) from error


def _checked(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise TidyuqError(f"`path` must be the name of a file, not {show(path)}.")
    return Path(path).expanduser()


@contextmanager
def _replacing(target: Path) -> Iterator[IO[bytes]]:
    """Write beside the target and then rename, so that no reader ever sees half a file."""
    draft = target.parent / f".tidyuq-{secrets.token_hex(8)}.tmp"
    try:
        with draft.open("x+b") as file:
            if target.is_file():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
