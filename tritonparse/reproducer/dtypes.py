"""The element types of PyTorch and Triton, by their several names."""

from typing import NamedTuple

from tritonparse.reproducer.types import ReproducerError


class Dtype(NamedTuple):
    name: str  # in `torch`
    size: int  # bytes
    pointer: str  # in a Triton signature

    @property
    def code(self) -> str:
        return f"torch.{self.name}"

    @property
    def limits(self) -> tuple[int, int] | None:
        """The range of an integer type."""
        bits = 8 * self.size
        if self.name.startswith("uint"):
            return 0, 2**bits - 1
        return (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) if self.name.startswith("int") else None


_DTYPES = [
    Dtype("bool", 1, "*u1"),
    *(Dtype(f"int{bits}", bits // 8, f"*i{bits}") for bits in (8, 16, 32, 64)),
    *(Dtype(f"uint{bits}", bits // 8, f"*u{bits}") for bits in (8, 16, 32, 64)),
    *(Dtype(f"float{bits}", bits // 8, f"*fp{bits}") for bits in (16, 32, 64)),
    Dtype("bfloat16", 2, "*bf16"),
    Dtype("float8_e4m3fn", 1, "*fp8e4nv"),
    Dtype("float8_e5m2", 1, "*fp8e5"),
    Dtype("float8_e4m3fnuz", 1, "*fp8e4b8"),
    Dtype("float8_e5m2fnuz", 1, "*fp8e5b16"),
    Dtype("float8_e8m0fnu", 1, "*u8"),
    Dtype("float4_e2m1fn_x2", 1, "*u8"),
    Dtype("complex64", 8, "*fp32"),
    Dtype("complex128", 16, "*fp64"),
]
_BY_NAME = {dtype.name: dtype for dtype in _DTYPES}

# How a Triton type prints, to its name in `triton.language`.
TRITON_NAMES = {
    **{name: name for bits in (8, 16, 32, 64) for name in (f"int{bits}", f"uint{bits}")},
    **{f"fp{kind}": f"float{kind}" for kind in (16, 32, 64, "8e4nv", "8e5", "8e4b8", "8e5b16", "8e4b15")},
    "bf16": "bfloat16",
    "int1": "int1",
    "void": "void",
}


def torch_dtype(name: str | None, owner: str) -> Dtype:
    dtype = _BY_NAME.get((name or "").removeprefix("torch."))
    if dtype is None:
        raise ReproducerError(f"the tensor {owner} has the unknown type {(name or '')[:80]!r}")
    return dtype
