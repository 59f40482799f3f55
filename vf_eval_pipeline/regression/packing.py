"""Structs that hold NumPy arrays, as bytes for the store and as JSON for a file to commit."""

import zlib
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from vf_eval_pipeline.core.errors import EvalError
from vf_eval_pipeline.core.jsonio import Wire

Array = NDArray[Any]

FORMAT = 1


class Packed(msgspec.Struct, rename="camel", eq=False):
    """Equal contents give equal bytes and equal JSON."""

    def to_bytes(self) -> bytes:
        return zlib.compress(msgspec.msgpack.encode([FORMAT, self], enc_hook=_as_bytes), 1)

    def to_wire(self) -> Wire:
        return {"format": FORMAT, **msgspec.json.decode(msgspec.json.encode(self, enc_hook=_as_list))}

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        try:
            version, fields = msgspec.msgpack.decode(zlib.decompress(data))
        except (zlib.error, ValueError, TypeError) as error:
            raise EvalError(f"This {cls.__name__.lower()} is damaged: {error}.") from error
        return cls.from_wire({"format": version, **fields})

    @classmethod
    def from_wire(cls, wire: Wire) -> Self:
        what = cls.__name__.lower()
        if wire.get("format") != FORMAT:
            raise EvalError(f"This {what} has format {wire.get('format')!r}, not {FORMAT}. Upgrade vf-eval-pipeline.")
        try:
            return msgspec.convert(wire, cls, dec_hook=_as_array)
        except msgspec.ValidationError as error:
            raise EvalError(f"This {what} is damaged: {error}.") from error


def _narrowed(array: Array) -> Array:
    """Most arrays of floats hold small counts."""
    if array.dtype.kind == "f" and array.size and array.min() >= 0 and (top := array.max()) < 2**32:
        whole = array.astype(np.min_scalar_type(int(top)))
        if (whole == array).all():
            return whole
    return array


def _as_bytes(array: Array) -> Any:
    narrow = _narrowed(array)
    return {"type": array.dtype.name, "shape": array.shape, "as": narrow.dtype.str, "bytes": narrow.tobytes()}


def _as_list(array: Array) -> Any:
    # A 64-bit hash is text, since many readers of JSON would round it.
    values = [f"{key:016x}" for key in array.tolist()] if array.dtype == np.uint64 else _narrowed(array).tolist()
    return {"type": array.dtype.name, "shape": array.shape, "values": values}


def _as_array(_: type, packed: Any) -> Array:
    try:
        values: Any = np.frombuffer(packed["bytes"], packed["as"]) if "bytes" in packed else packed["values"]
        if packed["type"] == "uint64" and "values" in packed:
            values = [int(key, 16) for key in values]
        return np.array(values, packed["type"]).reshape(packed["shape"])
    except (KeyError, OverflowError) as error:
        raise ValueError(f"An array cannot be read ({error})") from error
