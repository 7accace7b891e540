"""The worktree in which fixes are made. Its branch keeps them in the user's repository, for `bisect`."""

from dataclasses import dataclass
from pathlib import Path

from tritonparse.bisect.errors import BisectError
from tritonparse.bisect.git import Repository
from tritonparse.bisect.store import make_ignored_folder
from tritonparse.compat_builder.state import CompatState


@dataclass(frozen=True)
class Worktree:
    """Nothing is built or reset here, so work in progress is safe."""

    repository: Repository
    branch: str

    @classmethod
    def open(cls, triton: Repository, state: CompatState, start: str) -> "Worktree":
        """The one in `state`, or else a new one at `start`, which `state` then names."""
        name = state.llvm_bump_commit[:8]
        root = Path(state.worktree_root or triton.root / ".compat_worktrees")
        if state.worktree_path is None:
            if not root.exists():
                make_ignored_folder(root)
            # An earlier run's worktree and branch may hold fixes: leave them.
            number, free = 1, name
            while (root / free).exists() or triton.find(f"refs/heads/compat/{free}"):
                number += 1
                free = f"{name}-{number}"
            triton.git("worktree", "add", "--quiet", "-b", f"compat/{free}", "--", root / free, start)
            state.worktree_path = str(root / free)
        return cls(check_worktree(triton, state.worktree_path), f"compat/{name}")

    @property
    def head(self) -> str:
        return self.repository.resolve("HEAD", "the worktree")

    def keep(self, fix: str) -> None:
        """Move on to `fix`. If other work is in the way, a branch of its own saves it from `git gc`."""
        self.repository.ask("merge", "--ff-only", "--quiet", fix)
        if not self.repository.git("for-each-ref", "--count=1", "--contains", fix, "refs/heads"):
            self.repository.git("branch", f"{self.branch}-fix-{fix[:8]}", fix)


def check_worktree(triton: Repository, path: str) -> Repository:
    worktree = Repository.open(path)
    own, expected = (each.root / each.git("rev-parse", "--git-common-dir") for each in (worktree, triton))
    if not own.samefile(expected) or worktree.root.samefile(triton.root):
        raise BisectError(f"{path} is not an extra worktree of {triton.root}; `git worktree add` makes one")
    return worktree
