"""The container of format 2: a zip file with one JSON document, and the parts that it names."""

import io
import json
from collections.abc import Mapping, Sequence
from typing import IO, Any
from zipfile import ZIP_STORED, ZipFile, ZipInfo

import numpy as np

from tidyuq._core.objects import Array
from tidyuq.storage.errors import Damaged

DOCUMENT = "tidyuq.json"
SIGNATURE = b"PK"


def write_archive(
    file: IO[bytes], document: Mapping[str, Any], parts: Mapping[str, Array | bytes]
) -> None:
    text = json.dumps(document, allow_nan=False, separators=(",", ":"))
    with ZipFile(file, "w") as archive:
        for name, part in {DOCUMENT: text.encode(), **parts}.items():
            # A bare ZipInfo has a fixed date, so the same object gives the same bytes.
            with archive.open(ZipInfo(name), "w", force_zip64=True) as member:
                if isinstance(part, bytes):
                    member.write(part)
                else:
                    np.lib.format.write_array(member, part, allow_pickle=False)


def refuse_packed(members: Sequence[ZipInfo], size: int) -> None:
    """Nothing is compressed, so that the `size` of a file bounds the memory that it takes."""
    if (unpacked := sum(one.file_size for one in members)) > size:
        raise Damaged(
            f"its {size:,} bytes would unpack to {unpacked:,}, and `tq.save` compresses nothing"
        )
    if any(one.compress_type != ZIP_STORED for one in members):
        raise Damaged("it has been compressed, which `tq.save` does not do")


def read_array(archive: ZipFile, name: str) -> Array:
    """An array in memory of its own, aligned as a new one is, which sums can depend on."""
    content = io.BytesIO(archive.read(name))  # whole, so that its checksum is tested first
    return np.asarray(np.lib.format.read_array(content, allow_pickle=False))
