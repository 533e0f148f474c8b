"""The names of NumPy's array types, one for each."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Float32s = NDArray[np.float32]
Float64s = NDArray[np.float64]
Floats = NDArray[np.floating[Any]]
Int32s = NDArray[np.int32]
Int64s = NDArray[np.int64]
Integers = NDArray[np.integer[Any]]
UInt8s = NDArray[np.uint8]
UInt64s = NDArray[np.uint64]
UnsignedIntegers = NDArray[np.unsignedinteger[Any]]
AnyArray = NDArray[Any]
