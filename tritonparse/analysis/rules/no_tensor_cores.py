"""A `tl.dot` is computed one multiply-add at a time."""

from collections.abc import Iterator

from tritonparse.analysis.blame import blame
from tritonparse.analysis.chips import Chip, chip, is_for_another_vendor, known_limits
from tritonparse.analysis.context import VariantContext
from tritonparse.analysis.finding import Evidence, Finding, Proposal
from tritonparse.analysis.instructions import lowest_assembly, uses_tensor_cores
from tritonparse.analysis.launch_size import note_if_tiny
from tritonparse.analysis.symbolic import Dot, layout_kind, ttgir_if_needed
from tritonparse.ir.vendors import InstructionClass
from tritonparse.words import by

RULE = "no-tensor-cores"

_SMALLEST_SIDE = 16


def check(context: VariantContext) -> Iterator[Finding]:
    target = chip(context)
    if is_for_another_vendor(context.variant) or (
        target and target.limits and not target.limits.matrix_types
    ):
        return  # Triton uses no tensor cores there that we know of, whatever the kernel does
    kernel = ttgir_if_needed(context, lambda source: bool(source.dots))
    if kernel is None:
        return
    plain = [dot for dot in kernel.dots if layout_kind(kernel.program, dot.result.layout) == "blocked"]
    if not plain:
        return
    target, limits = known_limits(context)
    plain.sort(key=lambda dot: (dot.op.loop is None, -dot.flops))
    dot = plain[0]
    cause, advice, curable = _diagnose(dot, target, limits.matrix_types)
    # A small fp32 dot beside much larger ones on the tensor cores is probably deliberate.
    minor = uses_tensor_cores(context) and 8 * dot.flops <= max(each.flops for each in kernel.dots)
    finding = Finding(
        RULE,
        "warning" if curable and not minor else "note",
        f"runs its {_sides(dot)} dot without the {target.vendor.matrix_units}{cause}",
        advice,
        **blame(context, [each.op.location for each in plain if each.dtype == dot.dtype]),
        details=_compare_peaks(dot, target),
        evidence=(
            Evidence("ttgir", dot.op.line, "the dot, with a blocked layout instead of an MMA layout"),
            *_multiply_adds(context, dot),
        ),
        cost=5,
        proposals=(Proposal(edit="tf32x3"),) if _could_use_tf32(dot, limits.matrix_types) else (),
    )
    yield note_if_tiny(context, finding)


def _sides(dot: Dot) -> str:
    return by((*dot.result.shape, dot.depth))


def _could_use_tf32(dot: Dot, supported: frozenset[str]) -> bool:
    return dot.dtype == "fp32" and "tf32" in supported and "fp32" not in supported


def _diagnose(dot: Dot, target: Chip, supported: frozenset[str]) -> tuple[str, str, bool]:
    """The cause, the advice, and whether the kernel's author can reasonably follow that advice."""
    if _could_use_tf32(dot, supported):
        advice = (
            'Use 16-bit inputs, or pass `input_precision="tf32"`. Both change the results: tf32 keeps 10 '
            'bits of mantissa. `"tf32x3"` stays near fp32, but multiplies three times and may gain nothing.'
        )
        if target.arch == "sm_90":
            advice += " For tf32 on Hopper, store both operands with K contiguous."
        return ', because it multiplies fp32 with `input_precision="ieee"`', advice, True
    if min(*dot.result.shape[-2:], dot.depth) < _SMALLEST_SIDE:
        advice = f"Pad the tile to {_SMALLEST_SIDE} along M, N and K, and mask what is added."
        return f", because one of M, N and K is below {_SMALLEST_SIDE}", advice, False
    if dot.dtype not in supported:
        advice = "Use fp16 or bf16 inputs if they are accurate enough. The results change."
        return f": Triton does not use them for {dot.dtype} on {target.arch}", advice, dot.dtype != "fp64"
    return (
        "",
        f"Try another tile shape, starting with a larger K: no {dot.dtype} instruction fits this one.",
        True,
    )


def _compare_peaks(dot: Dot, target: Chip) -> str:
    fast = "tf32" if "tf32" in target.flops and dot.dtype == "fp32" else "fp16"
    if dot.dtype != "fp32" or not {"fp32", fast} <= target.flops.keys():
        return ""
    ratio = target.flops[fast] / target.flops["fp32"]
    peaks = f"The {target.name}'s peak for {fast} is {ratio:.1f} times that for fp32."
    return f"{peaks} {target.assumption or ''}".strip()


def _multiply_adds(context: VariantContext, dot: Dot) -> list[Evidence]:
    """The first of the FMA instructions that the dot became, if the trace has them."""
    if (assembly := lowest_assembly(context)) is None:
        return []
    opcodes = {opcode for opcode in assembly.opcodes(InstructionClass.FLOAT) if "fma" in opcode.lower()}
    found = [
        index for index in assembly.find(opcodes) if assembly.listing.locations[index] == dot.op.location
    ]
    if not found:
        return []
    caption = f"one of {len(found):,} `{assembly.listing.opcodes[found[0]]}`"
    return [Evidence(assembly.stage, found[0] + 1, caption)]
