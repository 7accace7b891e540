"""The stored form of a kernel's definition. tests/reproducer runs what is written from it."""

import ast
import enum
import json

import pytest

from tritonparse.capture.definition import define_kernel, outer_names


def test_outer_names_leave_out_locals_but_not_annotations():
    source = (
        "def f(x, tl: tl.constexpr = D):\n    y = a.b.c + a.d + x.shape\n    for i in range(tl): y += i\n"
    )
    assert outer_names(ast.parse(source)) == {
        "tl": [("constexpr",)],
        "D": [()],
        "a": [("b", "c"), ("d",)],
        "range": [()],
    }


class Mode(enum.Enum):
    FAST = 1


@pytest.mark.triton
def test_a_definition_is_plain_data():
    import triton
    import triton.language as tl

    limit = tl.constexpr(float("-inf"))

    @triton.jit(noinline=True)
    def floor(x):
        return tl.maximum(x, limit)

    @triton.jit(do_not_specialize=["x"])
    def kernel(x):
        tl.store(x, floor(floor(tl.load(x))))

    endless = []
    endless.append(endless)
    constants = {
        "F": floor,
        "G": tl.sum,
        "T": (tl.bfloat16, None),
        "M": Mode.FAST,
        "O": object(),
        "E": endless,
    }
    definition = json.loads(json.dumps(define_kernel(kernel, constants), allow_nan=False))
    first, second, mode = definition["functions"]
    assert first["source"].startswith("def kernel(x):")
    assert (first["options"], second["options"]) == ({"do_not_specialize": ["x"]}, {"noinline": True})
    assert first["names"] == {
        "tl": {"kind": "import", "module": "triton.language"},
        "floor": {"kind": "function", "index": 1},
    }
    assert second["names"]["limit"] == {"kind": "constexpr", "of": {"kind": "float", "name": "-inf"}}
    assert (mode["kind"], mode["names"]) == ("python", {"enum": {"kind": "import", "module": "enum"}})
    assert "unknown" in json.dumps(definition["constants"].pop("E"))
    assert definition["constants"] == {
        "F": {"kind": "function", "index": 1},
        "G": {"kind": "import", "module": "triton.language", "name": "sum"},
        "T": {
            "kind": "tuple",
            "items": [{"kind": "dtype", "name": "bf16"}, {"kind": "literal", "value": None}],
        },
        "M": {"kind": "member", "of": {"kind": "function", "index": 2}, "name": "FAST"},
        "O": {"kind": "unknown", "name": "object"},
    }
