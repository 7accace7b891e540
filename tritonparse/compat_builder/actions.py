"""What `tritonparse compat-build` does: start, resume, tell how it stands, or verify a table."""

from pathlib import Path

from tritonparse.bisect import judges
from tritonparse.bisect.errors import BisectError
from tritonparse.bisect.git import Repository
from tritonparse.bisect.session import Session
from tritonparse.bisect.store import Store
from tritonparse.bisect.summary import status_lines
from tritonparse.compat_builder import table
from tritonparse.compat_builder.builder import Builder, Connect
from tritonparse.compat_builder.state import CompatState
from tritonparse.compat_builder.worktree import check_worktree
from tritonparse.terminal import say
from tritonparse.words import count

STORE = Store(CompatState, "compat-build", "_compat_state.json")


def start(state: CompatState, log_dir: Path, tui: bool, connect: Connect | None) -> bool:
    """False if it paused for a fix."""
    state.test_arguments = judges.read_test_arguments()
    table.check_destination(Path(state.output_csv))
    if state.test_script:
        judges.find_script(state.test_script)
    if not state.auto_env_setup:
        triton = Repository.open(str(state.triton_dir))
        table.read_bump(triton, triton.resolve(state.llvm_bump_commit, "--llvm-bump-commit"))
        if state.worktree_path:
            check_worktree(triton, state.worktree_path)
    return _run(state, STORE.create(state, log_dir), tui, connect, None)


def resume(
    path: Path, tui: bool, connect: Connect | None, fix: str | None, changes: dict[str, object]
) -> bool:
    state = STORE.load(path, changes)
    if state.phase == "completed":
        show_status(path)
        return True
    if fix is not None and not state.last_incompatible_llvm:
        raise BisectError(f"{path} is not waiting for a fix; resume without --fix-commit")
    if fix is not None:  # in the worktree, for HEAD to mean the worktree's
        fix = Repository.open(str(state.worktree_path or state.triton_dir)).resolve(fix, "--fix-commit")
    return _run(state, path, tui, connect, fix)


def show_status(path: Path) -> None:
    state = STORE.load(path)
    facts: dict[str, object] = {
        "LLVM bump": state.llvm_bump_commit,
        "Old LLVM": state.old_llvm,
        "New LLVM": state.new_llvm,
        "Worktree": state.worktree_path,
        "Current Triton": state.current_triton,
        "Needs a fix for": state.last_incompatible_llvm and f"LLVM {state.last_incompatible_llvm}",
        "Build's log": state.last_build_error_log,
        **{f"Pair {number}": " ".join(pair) for number, pair in enumerate(state.pairs, 1)},
        "Table": state.phase == "completed" and state.output_csv,
    }
    for line in status_lines(state, facts):
        say(line)


def verify(path: Path, triton_dir: str | None) -> None:
    found = table.verify_table(path, Repository.open(triton_dir) if triton_dir else None)
    say(f"CSV valid: {count(len(found.rows), 'pair')}, bump={found.metadata['llvm_bump_commit']}")


def _run(state: CompatState, path: Path, tui: bool, connect: Connect | None, fix: str | None) -> bool:
    session = Session(state, path, STORE.command, tui)
    with session.running():
        is_done = Builder(session, state, connect).run(fix)
    if is_done:
        session.say(f"Wrote {count(len(state.pairs), 'pair')} to {state.output_csv}")
    return is_done
