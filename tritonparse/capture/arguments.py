"""Describing the arguments of a launch, as encoded JSON. Nothing here reads a tensor's contents."""

import functools
import math
import operator
import sys
from collections.abc import Callable, Iterable
from typing import Any

from tritonparse.capture.encoding import (
    encode,
    is_constexpr,
    is_jit_function,
    members,
    qualified_name,
    remember,
)
from tritonparse.capture.guard import warn_of

Describe = Callable[[Any], bytes]
Sizes = tuple[int, ...]

_LONGEST_REPR = 200


def labels(names: Iterable[str]) -> list[bytes]:
    """What precedes each argument within a JSON object."""
    return [b"%b%b:" % (b"," if position else b"", encode(name)) for position, name in enumerate(names)]


def labelled(labels: Iterable[bytes], descriptions: Iterable[bytes]) -> bytes:
    """The members of a JSON object."""
    return b"".join(map(operator.add, labels, descriptions))


class Arguments:
    def __init__(self, contents: Describe | None = None) -> None:
        """`contents` gives further members for a tensor, such as its statistics."""
        self._contents = contents
        self._layouts: dict[tuple[Any, ...], bytes] = {}
        self._tensors: dict[tuple[Any, ...], bytes] = {}
        self._integers: dict[int, bytes] = {}
        self._plain_tensors: set[type] = set()  # the classes of tensors, if their contents are not wanted
        self._by_class: dict[type, Describe] = {
            int: _int,
            bool: lambda value: b'{"type":"bool","value":%b}' % (b"true" if value else b"false"),
            float: _float,
            type(None): lambda _: b'{"type":"NoneType","repr":"None"}',
        }

    def describe_all(self, values: Iterable[Any]) -> list[bytes]:
        """As this runs at every launch, the common classes are inlined."""
        descriptions = []
        for value in values:
            kind = type(value)
            if kind is int:
                descriptions.append(self._integers.get(value) or remember(self._integers, value, _int(value)))
            elif kind in self._plain_tensors:
                try:
                    # An address implies its device.
                    key = (value.data_ptr(), value.shape, value.stride(), value.storage_offset(), value.dtype)
                    descriptions.append(self._tensors.get(key) or self._new_tensor(value, key))
                except Exception:
                    descriptions.append(self.describe(value))
            else:
                descriptions.append(self.describe(value))
        return descriptions

    def describe(self, value: Any) -> bytes:
        kind = type(value)
        try:
            return (self._by_class.get(kind) or remember(self._by_class, kind, self._choose(value)))(value)
        except Exception as error:
            warn_of("describe an argument", error)
            return encode({"type": kind.__name__, "repr": "<could not be described>"})

    def _choose(self, value: Any) -> Describe:
        kind = type(value)
        if isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ())):
            if self._contents is None:
                self._plain_tensors.add(kind)
            return self._tensor
        if isinstance(value, tuple):
            return self._tuple
        if isinstance(value, int | float):  # an IntEnum, or NumPy's float64
            return _int if isinstance(value, int) else lambda number: _float(float(number))
        if isinstance(value, str):
            return _str
        if is_constexpr(value):
            return lambda wrapped: self.describe(wrapped.value)
        if is_jit_function(value):
            return lambda function: _named("JITFunction", qualified_name(function))
        if hasattr(value, "base") and hasattr(value, "block_shape"):
            return self._descriptor
        if kind.__module__.startswith("triton_kernels.") and kind.__name__ in ("Tensor", "Storage"):
            return self._wrapped_tensor if kind.__name__ == "Tensor" else self._storage
        return self._pointer if hasattr(value, "data_ptr") else _printed

    def _tensor(self, tensor: Any) -> bytes:
        layout = self._layout_of(tensor, tuple(tensor.shape), tensor.stride(), tensor.storage_offset())
        contents = self._contents(tensor) if self._contents else b""
        return b'%b,"data_ptr":"%#x"%b}' % (layout, tensor.data_ptr(), contents)

    def _new_tensor(self, tensor: Any, key: tuple[Any, ...]) -> bytes:
        address, size, stride, offset, dtype = key
        # The garbage collector ignores a plain tuple. Each `torch.Size` kept brings a full collection nearer.
        shape = tuple(size)
        text = b'%b,"data_ptr":"%#x"}' % (self._layout_of(tensor, shape, stride, offset), address)
        return remember(self._tensors, (address, shape, stride, offset, dtype), text)

    def _layout_of(self, tensor: Any, shape: Sizes, stride: Sizes, offset: int) -> bytes:
        """A tensor's description, left open for its address."""
        key = (shape, stride, offset, dtype := tensor.dtype, device := tensor.device)
        if layout := self._layouts.get(key):
            return layout
        numel, is_contiguous = math.prod(shape), b"true" if tensor.is_contiguous() else b"false"
        figures = (*shape, *stride, numel, is_contiguous, offset, numel * dtype.itemsize)
        return remember(self._layouts, key, _layout_template(len(shape), dtype, device) % figures)

    def _tuple(self, items: tuple[Any, ...]) -> bytes:
        names = members({"fields": items._fields}) if hasattr(items, "_fields") else b""
        return b'{"type":"tuple","items":[%b]%b}' % (b",".join(map(self.describe, items)), names)

    def _descriptor(self, descriptor: Any) -> bytes:
        layout = getattr(descriptor, "layout", None)  # Gluon's
        padding = getattr(descriptor, "padding", None)
        key = (
            *map(tuple, (descriptor.shape, descriptor.strides, descriptor.block_shape)),
            padding,
            str(layout),
        )
        if (fields := self._layouts.get(key)) is None:
            found = dict(zip(("shape", "strides", "block_shape", "padding"), key, strict=False))
            fields = remember(
                self._layouts, key, members(found | ({"layout": _layout(layout)} if layout else {}))
            )
        return b'{"type":"TensorDescriptor","base":%b%b}' % (self.describe(descriptor.base), fields)

    def _wrapped_tensor(self, tensor: Any) -> bytes:
        fields = members({"shape": tensor.shape, "shape_max": tensor.shape_max, "dtype": str(tensor.dtype)})
        return b'{"type":"triton_kernels.tensor.Tensor"%b,"storage":%b}' % (
            fields,
            self.describe(tensor.storage),
        )

    def _storage(self, storage: Any) -> bytes:
        layout = members({"layout": _layout(storage.layout)})
        return b'{"type":"triton_kernels.tensor.Storage","data":%b%b}' % (self.describe(storage.data), layout)

    def _pointer(self, value: Any) -> bytes:
        """Whatever else Triton takes for a pointer, such as the result of `triton.reinterpret`."""
        dtype = getattr(value, "dtype", None)
        fields = encode({"type": type(value).__name__, "dtype": dtype, "data_ptr": hex(value.data_ptr())})
        base = getattr(value, "base", None)
        return b'%b,"base":%b}' % (fields[:-1], self.describe(base)) if hasattr(base, "data_ptr") else fields


def _int(value: int) -> bytes:
    return b'{"type":"int","value":%d}' % value


def _float(value: float) -> bytes:
    return (
        b'{"type":"float","value":%r}' if math.isfinite(value) else b'{"type":"float","value":"%r"}'
    ) % value


def _printed(value: object) -> bytes:
    text = str(value)
    shown = text if len(text) <= _LONGEST_REPR else text[:_LONGEST_REPR] + "..."
    return _named(type(value).__name__, shown)


@functools.lru_cache(256)
def _named(kind: str, text: str) -> bytes:
    return encode({"type": kind, "repr": text})


@functools.lru_cache(256, typed=True)
def _str(text: str) -> bytes:
    return encode({"type": "str", "value": text, "length": len(text)})


@functools.lru_cache(256)
def _layout_template(dimensions: int, dtype: Any, device: Any) -> bytes:
    """With dynamic shapes each launch may bring a new layout, and `encode` takes longer than a launch."""
    sizes = b",".join([b"%d"] * dimensions)
    return (
        b'{"type":"tensor","shape":[%b]%b,"stride":[%b],"numel":%%d,"is_contiguous":%%b,'
        b'"element_size":%d,"storage_offset":%%d,"memory_usage":%%d'
    ) % (sizes, members({"dtype": str(dtype), "device": str(device)}), sizes, dtype.itemsize)


def _layout(layout: object) -> dict[str, object]:
    fields = {"initial_shape", "name", *getattr(layout, "__dataclass_fields__", ())}
    return {name: getattr(layout, name) for name in sorted(fields) if hasattr(layout, name)} | {
        "type": type(layout).__name__
    }
