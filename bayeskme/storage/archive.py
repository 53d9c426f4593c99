"""The container: a ZIP archive of one JSON document and NumPy arrays, with no pickle."""

import dataclasses
import functools
import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from bayeskme.compute.underflow import AllowsUnderflow
from bayeskme.data.record import Record
from bayeskme.errors import InputError
from bayeskme.storage.decoding import Decoder, UserCode
from bayeskme.storage.encoding import Encoder
from bayeskme.storage.files import PathLike, as_path, replacing
from bayeskme.storage.schemas import schema_of
from bayeskme.storage.upgrades import CURRENT_FORMAT

_FORMAT_NAME = "bayeskme"
_DOCUMENT = "result.json"
_ZIP_SIGNATURE = b"PK\x03\x04"
_ZIP_HEADER_BYTES = 30


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Result(Record, AllowsUnderflow):
    """What the library hands to users. It is immutable, saves, and prints a short summary."""

    def save(self, path: PathLike) -> None:
        """Write one file, which `bk.load` of this and every later release opens.

        An interrupted save leaves the old file intact.

        Parameters
        ----------
        path : str or pathlib.Path
            The file to write, by custom ending in ".bkme". Its folder must exist.

        Examples
        --------
        >>> bk.embed([0.0, 1.0, 3.0]).save("three.bkme")
        >>> type(bk.load("three.bkme")).__name__
        'Posterior'
        """
        write(self, path)

    def _lines(self) -> list[str]:
        """The printed summary: a headline, and then a line for each fact."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return "\n  ".join(self._lines())


def write(result: Any, path: PathLike) -> None:
    encoder = Encoder()
    document = {"format": _FORMAT_NAME, "version": CURRENT_FORMAT, "result": encoder.node(result)}
    with replacing(as_path(path)) as stream, zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(_member(_DOCUMENT), json.dumps(document))
        for number, array in enumerate(encoder.arrays):
            with archive.open(_member(f"{number}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def _member(name: str) -> zipfile.ZipInfo:
    """An entry without a time stamp, so that equal results give equal files."""
    info = zipfile.ZipInfo(name)
    info.compress_type = zipfile.ZIP_DEFLATED
    return info


def read(path: PathLike, code: UserCode) -> Any:
    file = as_path(path)
    name = f"path {str(file)!r}"
    if not file.is_file():
        raise InputError(f"{name} is not a file. Check its spelling and the working directory.")
    starts_like_ours = _starts_like_ours(file)
    try:
        if starts_like_ours or _holds_document(file):
            with zipfile.ZipFile(file) as archive:
                document = json.loads(archive.read(_DOCUMENT))
                if isinstance(document, dict) and document.get("format") == _FORMAT_NAME:
                    return _result_of(document, archive, code, name)
    except (InputError, MemoryError):
        raise
    except Exception as error:
        # One flipped bit can ask zipfile for a password, another codec or a negative offset, and
        # each of those fails with an exception of its own.
        raise InputError(
            f"{name} is truncated or damaged ({error!r}). Copy it again, or save the result again."
        ) from error
    raise InputError(f"{name} is not a bayeskme file. Pass one that a result's .save() wrote.")


def _starts_like_ours(file: Path) -> bool:
    """The document's name follows the first header, so even a cut file can be recognised."""
    with open(file, "rb") as stream:
        header = stream.read(_ZIP_HEADER_BYTES)
        first_name = stream.read(len(_DOCUMENT))
    is_zip = _ZIP_SIGNATURE.startswith(header[: len(_ZIP_SIGNATURE)])
    return is_zip and _DOCUMENT.encode().startswith(first_name)


def _holds_document(file: Path) -> bool:
    return zipfile.is_zipfile(file) and zipfile.Path(file, _DOCUMENT).exists()


def _result_of(document: Any, archive: zipfile.ZipFile, code: UserCode, name: str) -> Any:
    version = document["version"]
    if version > CURRENT_FORMAT:
        raise InputError(
            f"{name} has format version {version}, which is newer than this bayeskme reads "
            f"({CURRENT_FORMAT}). Upgrade bayeskme."
        )

    @functools.cache
    def array(member_name: str) -> np.ndarray:
        with archive.open(member_name) as member:
            values = np.lib.format.read_array(member, allow_pickle=False)
            member.read()  # The checksum is tested at the end of the member.
        return values

    result = Decoder(version, array, code).value(document["result"])
    schema = schema_of(type(result))
    if schema is None or not schema.is_result:
        raise TypeError(f"a {type(result).__name__} is not a result")
    return result
