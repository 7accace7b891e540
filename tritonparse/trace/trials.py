"""The event that `run --tune` adds to a trace: the changes that it tried on one variant."""

from typing import Literal

from tritonparse.trace.events import Record, SourceText

EVENT_TYPE = "trials"

# A trial is "wrong" if it gains a finding about correctness, and "failed" if it does not compile or run.
Outcome = Literal["better", "no gain", "worse", "different results", "wrong", "failed"]


class SourceEdit(Record, frozen=True):
    """Whole lines of one of the user's files."""

    before: SourceText
    after: SourceText


class Usage(Record, frozen=True):
    """Registers and spills are per thread."""

    registers: int | None = None
    spill_bytes: int | None = None
    shared_bytes: int | None = None


class Trial(Record, frozen=True):
    """One change to one launch, and what came of it."""

    change: str  # such as 'BLOCK=1024, sem="relaxed"'
    outcome: Outcome
    seconds_before: float | None = None
    seconds_after: float | None = None
    measured: bool = False  # on a GPU; otherwise both times are the cost model's estimates
    same_results: bool | None = None  # None if they were not compared
    tolerance: float | None = None  # 0 if the results are the same in every bit
    changes_precision: bool = False
    reason: str | None = None  # for the last three outcomes
    grid: tuple[int, ...] | None = None  # if the change implies another
    usage_before: Usage = Usage()
    usage_after: Usage = Usage()
    assumes: tuple[str, ...] = ()  # what it needs of the sizes, beyond what the original does
    edits: tuple[SourceEdit, ...] = ()  # they make the whole change, unless there is a `config` or a `call`
    config: str | None = None  # for a kernel that is autotuned: `triton.Config(...)`
    call: str | None = None  # what to pass, where the call could not be rewritten
    new_warnings: tuple[str, ...] = ()  # the rules about speed that warn of it, and not of the original
    range_after: tuple[float, float] | None = None  # of the seconds, if they depend on a tensor's address

    @property
    def share_gained(self) -> float | None:
        if self.seconds_before and self.seconds_after is not None:
            return 1 - self.seconds_after / self.seconds_before
        return None


class TrialsOfFinding(Record, frozen=True):
    rule: str
    line: int | None = None
    edit: str | None = None  # that it proposes, which tells two findings of a rule on one line apart
    trials: tuple[int, ...] = ()  # indexes into `Trials.trials`; the best comes first
    advice: int | None = None  # the trial that does all that the finding advises
    why_not_tried: str | None = None  # a clause, where the reason is not `Trials.stopped`


class Trials(Record, frozen=True):
    """`trials` (ours). Without a trial, `stopped` says why there is none, unless it has nothing to gain."""

    hash: str = ""
    arguments: dict[str, str] = {}  # of the launch, with its grid and without its constexprs
    trials: tuple[Trial, ...] = ()
    findings: tuple[TrialsOfFinding, ...] = ()
    stopped: str | None = None  # a clause, if the search did not come to its end
    best: str | None = None  # the `change` of the best trial, if one is better than the original
    launches: int = 1  # that the program made with these arguments

    @property
    def best_trial(self) -> Trial | None:
        return next((trial for trial in self.trials if trial.change == self.best), None)
