"""`ir_stages`: the stages that each backend has, as the original's viewer wants them described."""

from typing import NamedTuple

_JSON_ORDER = 100


class _Stage(NamedTuple):
    title: str
    syntax: str | None  # None: binary


_TTIR, _TTGIR, _LLIR = _Stage("TTIR", "mlir"), _Stage("TTGIR", "mlir"), _Stage("LLIR", "llvm")
_PIPELINES = {
    "cuda": [_TTIR, _TTGIR, _LLIR, _Stage("PTX", "ptx"), _Stage("CUBIN", None), _Stage("SASS", "asm")],
    "hip": [_TTIR, _TTGIR, _LLIR, _Stage("AMDGCN", "asm")],
    "cann": [
        _TTIR,
        _Stage("TTAdapter", "mlir"),
        _Stage("MLIRBC", None),
        _Stage("BCMLIR", "mlir"),
        _Stage("NPUBIN", None),
    ],
}


def describe_stages(backend: object) -> list[dict[str, object]] | None:
    if not isinstance(backend, str) or backend not in _PIPELINES:
        return None
    stages = [_describe(stage, 10 * place) for place, stage in enumerate(_PIPELINES[backend], 1)]
    return [*stages, _describe(_Stage("JSON", "json"), _JSON_ORDER)]


def _describe(stage: _Stage, order: int) -> dict[str, object]:
    return {
        "name": stage.title.lower(),
        "extension": f".{stage.title.lower()}",
        "display_name": stage.title,
        "display_order": order,
        "is_text": stage.syntax is not None,
        "supports_source_mapping": stage.syntax not in (None, "json"),
        "syntax_id": stage.syntax or "plaintext",
    }
