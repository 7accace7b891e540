"""A search's state in words, for the terminal and the page."""

from collections import Counter

from tritonparse.bisect.state import BisectState, Result, State, short
from tritonparse.words import count, duration

PROJECTS = {"triton": "Triton commit", "torch": "PyTorch commit", "llvm": "LLVM commit", "release": "release"}
PHASES = {
    "triton_bisect": "Triton commits",
    "torch_bisect": "PyTorch commits",
    "releases": "Releases",
    "pair_test": "Pairs of Triton and LLVM",
    "llvm_bisect": "LLVM commits",
}


def heading(result: Result) -> str:
    kind, number = PROJECTS[result.project], len(result.suspects)
    return f"First bad {kind}" if number == 1 else f"The first bad {kind} is one of {number}"


def conclusion(state: BisectState) -> list[str]:
    """The last line is for scripts."""
    lines = []
    for result in state.results:
        if result.project != "release" or len(result.suspects) > 1:
            lines.append(f"{heading(result)}:")
            lines += [f"  {suspect.name} {suspect.subject}".rstrip() for suspect in result.suspects]
    if options := next_options(state):
        lines.append(f"To find the commit, run again with: {options}")
    return [*lines, *state.notes, last_line(state)]


def last_line(state: BisectState) -> str:
    if state.mode == "pairs":
        if state.failing_pair_index is None:
            return "No pair fails"
        return f"First bad pair: {state.triton_commit_for_llvm} {state.bad_llvm}"
    if not state.results:  # from 0.6.0
        return f"First bad commit: {state.llvm_culprit or state.triton_culprit or 'not recorded'}"
    result = state.results[-1]
    kind = "release" if result.project == "release" else "commit"
    if len(result.suspects) == 1:
        return f"First bad {kind}: {result.suspects[0].name}"
    return (
        f"First bad {kind}: one of {len(result.suspects)} in {result.last_good}..{result.suspects[-1].name}"
    )


def next_options(state: BisectState) -> str | None:
    """What takes the answer of a release search or a pair test down to a commit."""
    if state.mode == "releases" and state.results:
        ends = state.results[0].last_good or "", state.results[0].suspects[-1].name
        good, bad = (version.partition("+")[0] for version in ends)
        project = "--target torch --torch-dir" if state.target == "torch" else "--triton-dir"
        return f"{project} DIR --good v{good} --bad v{bad}"
    if state.mode != "pairs" or state.failing_pair_index is None or state.good_llvm == state.bad_llvm:
        return None
    triton, good, bad = (
        short(str(name)) for name in (state.triton_commit_for_llvm, state.good_llvm, state.bad_llvm)
    )
    return f"--llvm-only --triton-commit {triton} --good-llvm {good} --bad-llvm {bad}"


def status_lines(state: State, facts: dict[str, object]) -> list[str]:
    """`facts` are those of one command; the ones without a value are left out."""
    verdicts = Counter(step.outcome.verdict for step in state.steps)
    tally = ", ".join(f"{number} {verdict}" for verdict, number in verdicts.items())
    spent = duration(sum(step.seconds for step in state.steps))
    everything = {
        "Phase": state.phase,
        "Started": state.started_at,
        "Updated": state.updated_at,
        "Triton": state.triton_dir,
        "Test": state.test_script,
        **facts,
        "Steps": state.steps and f"{count(len(state.steps), 'step')} in {spent}: {tally}",
        "Error": (state.error_message or "").partition("\n")[0],
    }
    return [f"{name + ':':<16} {value}" for name, value in everything.items() if value]
