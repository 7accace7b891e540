"""Run as a script on each default build: can this Triton compile a kernel? It takes no GPU."""

from typing import Any


def main() -> None:
    import triton
    from triton.backends.compiler import GPUTarget

    source = triton.compiler.ASTSource(triton.jit(add_one), {"pointer": "*fp32"})
    assert triton.compile(source, target=GPUTarget("cuda", 90, 32)).asm["cubin"]


def add_one(pointer: Any) -> None:
    block = pointer + tl.arange(0, 128)
    tl.store(block, tl.load(block) + 1)


if __name__ == "__main__":
    import triton.language as tl

    main()
