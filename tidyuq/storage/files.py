"""`save` and `load`."""

import json
import os
import secrets
import shutil
from pathlib import Path
from typing import Any

from tidyuq import __version__
from tidyuq._core.checks import show
from tidyuq._core.errors import TidyuqError
from tidyuq.calibration.calibrator import Calibrator, step_of
from tidyuq.intervals.base import Conformalised, Intervals, PredictionSets, predictor_of
from tidyuq.storage.calibrators import CALIBRATOR
from tidyuq.storage.conformal import CONFORMAL
from tidyuq.storage.reader import Damaged, Entry, Json, UnknownType, read_tagged, write_tagged

FORMAT_VERSION = 1
_KINDS = (CALIBRATOR, *CONFORMAL)


def save(x: Calibrator | Intervals | PredictionSets, path: str | os.PathLike[str]) -> None:
    """Write a calibrator, or a conformal object that holds no model, to a JSON file.

    Every later version of tidyuq reads the file, and what it loads gives the same predictions.
    If saving fails, any file that was at `path` stays whole.

    Parameters
    ----------
    x : Calibrator, Intervals or PredictionSets
        The result of a ``cal_estimate_*`` function or of `set_conformal`; or of
        `int_conformal_split` or `int_conformal_quantile`, made from columns of predictions.
    path : str or path

    Examples
    --------
    >>> import tempfile, pandas as pd, tidyuq as tq
    >>> rows = pd.DataFrame({"y": [0, 1, 0, 1], ".pred_1": [0.1, 0.2, 0.3, 0.4]})
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     tq.save(tq.cal_estimate_isotonic(rows, "y"), f"{folder}/calibrator.json")
    ...     tq.load(f"{folder}/calibrator.json")
    <calibrator: isotonic, for ".pred_1" (event 1), from 4 rows>
    """
    body, target = _document(x), _checked(path)
    content = {"format": "tidyuq", "version": FORMAT_VERSION, "written_by": __version__, **body}
    lines = (f' "{key}": {json.dumps(value, allow_nan=False)}' for key, value in content.items())
    try:
        _replace_whole(target.resolve(), "{\n" + ",\n".join(lines) + "\n}\n")
    except OSError as error:
        raise TidyuqError(
            f"Cannot write {show(str(path))}: {error.strerror or error}. Give a `path` to a file "
            "in a folder that exists and can be written to."
        ) from error


def load(path: str | os.PathLike[str]) -> Any:
    """Read what `save` wrote. The file holds only data, and loading it runs no code.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    Calibrator, Intervals or PredictionSets

    Examples
    --------
    >>> import tempfile, pandas as pd, tidyuq as tq
    >>> errors = pd.DataFrame({"y": range(1, 20), ".pred": 0})
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     tq.save(tq.int_conformal_split(errors, truth="y"), f"{folder}/intervals.json")
    ...     tq.load(f"{folder}/intervals.json")
    <intervals: split conformal for y, from 19 calibration rows>
    """
    source, name = _checked(path), show(str(path))
    try:
        content = json.loads(source.read_bytes())
    except OSError as error:
        raise TidyuqError(f"Cannot read {name}: {error.strerror}. Check `path`.") from error
    except (ValueError, RecursionError) as error:
        raise TidyuqError(
            f"{name} is damaged, or was not written by `tq.save`: it is not complete JSON "
            f"({error}). Restore it, or save the object again."
        ) from error
    if not isinstance(content, dict) or content.get("format") != "tidyuq":
        raise TidyuqError(f"{name} was not written by `tq.save`. Check `path`.")
    try:
        version = Entry(content)["version"].count(least=1)
        if version > FORMAT_VERSION:
            raise TidyuqError(
                f"{name} has format version {version}, which is newer than this tidyuq reads "
                f"({FORMAT_VERSION}). Upgrade tidyuq."
            )
        return read_tagged(Entry(content), _KINDS)
    except UnknownType as error:
        raise TidyuqError(
            f"{name} is damaged, or needs a later release: {error}. Upgrade tidyuq, or restore "
            "the file."
        ) from error
    except Damaged as error:
        raise TidyuqError(
            f"{name} is damaged: {error}. Restore it, or save the object again."
        ) from error


def _document(x: object) -> Json:
    if isinstance(x, Calibrator):
        return write_tagged(step_of(x), [CALIBRATOR])
    if isinstance(x, Intervals | PredictionSets):
        predictor = predictor_of(x)
        for codec in CONFORMAL:
            if isinstance(predictor, Conformalised) and type(predictor.step) is codec.kind:
                return {"type": codec.tag, **codec.write(predictor)}
    raise TidyuqError(
        f"`x` must be a calibrator, or a conformal object that holds no model, not {show(x)}. "
        "Use pickle for anything that holds a model."
    )


def _checked(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise TidyuqError(f"`path` must be the name of a file, not {show(path)}.")
    return Path(path).expanduser()


def _replace_whole(target: Path, text: str) -> None:
    """Write beside the target and then rename, so that no reader ever sees half a file."""
    draft = target.parent / f".tidyuq-{secrets.token_hex(8)}.tmp"
    try:
        with draft.open("xb") as file:
            if target.is_file():
                shutil.copymode(target, draft)
            file.write(text.encode())
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
