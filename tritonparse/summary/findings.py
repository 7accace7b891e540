"""What rules conclude: findings, with their evidence and witnesses, and what was not checked."""

from typing import Literal

from msgspec import field

from tritonparse.trace.events import Frame, Record
from tritonparse.trace.frames import short_path
from tritonparse.trace.trials import Trial

Severity = Literal["error", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")

ACCESS_VERBS = {"load": "reads", "store": "writes", "atomic": "updates"}

# These find wrong results. They count on every autotuning candidate, since tuning runs them all.
CORRECTNESS_RULES = frozenset(
    {
        "autotune-side-effect",
        "ignored-strides",
        "launch-failed",
        "nan-origin",
        "offset-overflow",
        "out-of-bounds",
        "padding-leak",
        "unwritten-output",
        "write-race",
    }
)
# These need the values that only `run --check` records, or measured times. A gate misses them only if it
# names them.
VALUE_RULES = frozenset({"far-from-peak", "faster-config", "nan-origin"})


class TraceLine(Record, frozen=True):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}"


class WitnessLaunch(Record, frozen=True):
    """The launch in which a fault shows."""

    in_trace: TraceLine
    grid: tuple[int, ...] | None = None
    arguments: dict[str, str] = {}
    calls: tuple[Frame, ...] = ()  # the user's innermost frames; the first is the line that launched it
    benchmark: bool = False  # only an autotuner made it
    test: str | None = None


class LoadedValue(Record, frozen=True):
    """The element of an input that causes a fault. `--redact` leaves its value out."""

    argument: str
    offset: int | None  # in elements from the argument's pointer
    value: int | str | None  # a float as text, such as "-inf"


class TensorPicture(Record, frozen=True):
    """A tensor's memory as a coarse grid of cells, and its single elements around a fault.

    Memory is cut into rows of `row_length` elements. Each cell is one character of `PICTURE_CELLS`.
    """

    shape: tuple[int, ...]
    strides: tuple[int, ...] | None
    touched: str  # what the two marks mean, such as "read by program 7"
    faulty: str
    row_length: int  # 0 if it is drawn as one row
    rows: tuple[int, ...]  # the first row in each cell, and then the end
    columns: tuple[int, ...]  # likewise
    cells: tuple[str, ...]
    focus: int  # the offset of the fault
    close_up_start: int
    close_up: str


# By whether a cell holds elements of the tensor, and then by its mark: none, touched or faulty.
PICTURE_CELLS = {True: ".oX", False: "-+!"}


class Witness(Record, frozen=True):
    """The program, iteration and element that show a fault. What does not apply to a rule is left empty."""

    program: tuple[int, ...] | None = None  # its id along the three axes
    argument: str | None = None
    offset: int | None = None  # in elements from the argument's pointer
    access: str | None = None  # "load", "store" or "atomic"
    iterations: tuple[int, ...] = ()  # of each loop around the access, from 0, the outermost first
    element: tuple[int, ...] = ()  # its index in the tile
    other_program: tuple[int, ...] | None = None  # the second one of a race
    other_access: str | None = None
    other_line: int | None = None
    loaded: tuple[LoadedValue, ...] = ()
    shape: tuple[int, ...] | None = None  # of the argument
    strides: tuple[int, ...] | None = None
    in_allocation: bool | None = None  # for an offset outside the tensor: whether its storage holds it
    launch: WitnessLaunch | None = None
    picture: TensorPicture | None = None  # without an `offset`, of the tile and not of the tensor
    reproducer: str | None = None  # a rule leaves this as it is


def name_place(path: str | None, line: int | None) -> str:
    return f"{short_path(path)}:{line}" if path and line else ""


class Unchecked(Record, frozen=True):
    """A part of a variant on which a rule gave up. It is shown, and fails no gate."""

    rule: str
    reason: str  # a clause, the same wherever the cause is the same: "its address depends on loaded values"
    file: str | None = None
    line: int | None = None
    access: str | None = None  # "load", "store" or "atomic"
    argument: str | None = None
    count: int = 1  # of the parts that are alike in all of the above

    @property
    def place(self) -> str:
        return name_place(self.file, self.line)


class Evidence(Record, frozen=True):
    """A line of IR that shows a finding to be true."""

    stage: str
    line: int  # from 1
    caption: str  # what to see there, in a few words
    text: str = ""  # the line itself; a rule leaves this empty


class Gain(Record, frozen=True):
    """The time that following a finding's advice could save. An estimate, unless a trial measured it."""

    share: float  # of the variant's time
    seconds_each: float  # in one launch
    seconds: float  # in all the recorded launches


class Proposal(Record, frozen=True):
    """Advice as data, which `run --tune` can try."""

    block_factor: float = 1.0  # by which the tile grows
    block_of: Literal["grid", "loop"] | None = None  # what must step by a block size, for that one to change
    options: dict[str, int] = {}  # of the launch, such as `num_warps`
    edit: Literal["relaxed atomics", "fp32", "tf32x3"] | None = None  # on the finding's lines
    argument: str | None = None  # the float64 tensor, for the edit "fp32"
    is_whole_advice: bool = False  # if this does not help, the finding's advice does not


class Finding(Record, frozen=True):
    """A rule's verdict on one cause. In its texts, `backticks` mark code."""

    rule: str
    severity: Severity
    message: str  # one sentence with the deciding number; it follows the kernel's name: "spills 2.9 KB ..."
    advice: str = ""  # what to try on this kernel, and at what price
    file: str | None = field(default=None, name="path")  # the user's own file, in full
    line: int | None = None
    other_lines: tuple[int, ...] = ()  # in the same file, with the same cause
    called_from: int | None = None  # the kernel's own line, if `line` lies in a function that it calls
    details: str = ""  # how the evidence leads to the verdict, with any assumption
    evidence: tuple[Evidence, ...] = ()
    cost: float = 1.0  # a judged slowdown factor, never shown; it orders findings whose gain is unknown
    gain: Gain | None = None  # None if it is not about speed, or the cost model lacks what it needs
    witness: Witness | None = None
    proposals: tuple[Proposal, ...] = ()
    # Filled in later; rules don't set these. In JSON, `path` is the full path and `file` its last part.
    file_name: str | None = field(default=None, name="file")
    page: str | None = None  # with the finding's anchor
    generated_line: int | None = None  # in Inductor's kernel, if `file` and `line` are the model's
    candidates: int | None = None  # it counts because all these autotuning candidates have it
    tried: tuple[Trial, ...] = ()  # by `run --tune`; the best comes first
    why_not_tried: str | None = None
    advice_withdrawn: bool = False
    severity_before_trials: Severity | None = None  # if the measured times changed it

    @property
    def key_of_trials(self) -> tuple[str, int | None, str | None]:
        """The first fields of its `TrialsOfFinding`."""
        return self.rule, self.line, next((each.edit for each in self.proposals), None)

    @property
    def severity_by_rule(self) -> Severity:
        """For comparing two runs, of which only one may have had trials."""
        return self.severity_before_trials or self.severity

    @property
    def best_trial(self) -> Trial | None:
        """None unless it is better than the original."""
        return self.tried[0] if self.tried and self.tried[0].outcome == "better" else None

    @property
    def is_problem(self) -> bool:
        """True for a warning or an error. Notes make nothing better or worse."""
        return self.severity != "note"

    @property
    def launched_from(self) -> Frame | None:
        launch = self.witness.launch if self.witness else None
        return launch.calls[0] if launch and launch.calls else None

    @property
    def is_about_correctness(self) -> bool:
        return self.rule in CORRECTNESS_RULES

    @property
    def place(self) -> str:
        """For example `kernels.py:48`. It is empty if the finding has no line."""
        return name_place(self.file, self.line)

    @property
    def sort_key(self) -> tuple[int, bool, float, float]:
        """Sorts by severity, then what is wrong before what is slow, and that by the time to gain."""
        seconds = self.gain.seconds if self.gain else 0
        return SEVERITIES.index(self.severity), not self.is_about_correctness, -seconds, -self.cost
