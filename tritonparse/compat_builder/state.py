"""What `compat-build` remembers. The keys are those of TritonParse 0.6.0, with ours added."""

from typing import Literal

from tritonparse.bisect.state import State

Phase = Literal[
    "initializing",
    "finding_incompatible",
    "ai_fixing",
    "waiting_for_fix",
    "applying_fix",
    "completed",
    "failed",
]


class CompatState(State, kw_only=True):
    phase: Phase
    llvm_bump_commit: str
    output_csv: str
    compiler: Literal["clang", "gcc"] = "clang"
    worktree_root: str | None = None
    worktree_path: str | None = None

    old_llvm: str | None = None
    new_llvm: str | None = None
    current_triton: str | None = None
    current_llvm_good: str | None = None  # `current_triton` builds with it
    pairs: list[tuple[str, str]] = []  # a Triton commit, and the last LLVM that it builds with
    last_incompatible_llvm: str | None = None  # set while a fix is needed
    last_build_error_log: str | None = None
    ai_fix_attempted: bool = False
