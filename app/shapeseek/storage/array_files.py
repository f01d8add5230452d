"""Named arrays as bytes, in NumPy's archive format, which has a checksum for each array."""

import io
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np

from shapeseek.core.arrays import Array

# What `unpack_arrays` raises for damaged data.
UNPACK_ERRORS = zipfile.BadZipFile, ValueError, EOFError


def pack_arrays(arrays: Mapping[str, Array]) -> bytes:
    stream = io.BytesIO()
    named_arrays: Mapping[str, Any] = arrays
    np.savez(stream, allow_pickle=False, **named_arrays)
    return stream.getvalue()


def unpack_arrays(data: bytes) -> dict[str, Array]:
    with np.load(io.BytesIO(data)) as arrays:
        return dict(arrays)
