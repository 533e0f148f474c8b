"""Planetoid's pickles, read without running any class that they name.

The few names that they need stand for inert records here. Arrays are rebuilt from those afterwards.
"""

import io
import pickle
import pickletools
import re
from typing import Any

import numpy as np

from hopline._arrays import AnyArray
from hopline.errors import InputError
from hopline.workers.tables.bad_values import quote
from hopline.workers.tables.sources import Source


class Record:
    """What a pickle passed to a class, and the state that it then set."""

    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


_STAND_INS = {
    r"numpy (ndarray|dtype)": Record,
    r"numpy\._?core\.(multiarray _reconstruct|numeric _frombuffer)": Record,
    r"scipy\.sparse\._?csr csr_matrix": Record,
    r"(__builtin__|builtins) list": Record,
    r"collections defaultdict": lambda factory: {},
    r"_codecs encode": lambda text, encoding: text,
}


class _Unpickler(pickle.Unpickler):
    address: str

    def find_class(self, module: str, name: str) -> Any:
        for pattern, stand_in in _STAND_INS.items():
            if re.fullmatch(pattern, f"{module} {name}"):
                return stand_in
        raise InputError(
            f"{self.address} is a pickle that names {quote(f'{module}.{name}')}, which Planetoid's "
            "files don't need. It was not run. Download the dataset again from its publisher."
        )


def load_pickle(source: Source) -> Any:
    with source.open() as file:
        content = file.read()
    # Python 2 wrote bytes as text, and Latin-1 gives them back unchanged.
    unpickler = _Unpickler(io.BytesIO(content), encoding="latin1")
    unpickler.address = source.address
    try:
        _check_sizes(content)
        return unpickler.load()
    except InputError:
        raise
    except (pickle.UnpicklingError, MemoryError, ValueError) as error:
        raise source.damaged("a pickle", error) from None


def _check_sizes(content: bytes) -> None:
    """The unpickler allocates whatever a length or a place in its memo asks for."""
    for operation, argument, _ in pickletools.genops(content):
        if operation.name.endswith("PUT") and int(argument or 0) > len(content):
            raise ValueError("it numbers more objects than it can hold")


def as_array(record: Record) -> AnyArray:
    if record.state is None:
        data, kind, shape, order = record.arguments[:4]
    else:
        shape, kind, by_column, data = record.state[-4:]
        order = "F" if by_column else "C"
    dtype = np.dtype(str(kind.arguments[0])).newbyteorder(kind.state[1])
    if dtype.kind not in "biuf":
        raise ValueError(f"an array holds {dtype}, not numbers")
    raw = data.encode("latin1") if isinstance(data, str) else data
    return np.frombuffer(raw, dtype).reshape(shape, order=order)
