"""The events of a trace as typed records. Field names are the keys in the file.

A field that a trace lacks keeps its default, and `None` always means "not recorded". Fields and events
marked "ours" are what our tracer adds to the format of TritonParse 0.6.
"""

from typing import Any, TypeVar

import msgspec

T = TypeVar("T")


class Record(msgspec.Struct, frozen=True, kw_only=True):
    """Base of all records: immutable, and cheap to send to a worker."""


class Frame(Record, frozen=True):
    """One frame of a Python call stack. Stacks list the outermost frame first."""

    filename: str = ""
    line: int = 0
    name: str = ""
    loc: str = ""  # the text of the line


class SourceText(Record, frozen=True):
    """Consecutive lines of a Python file."""

    file_path: str = ""
    start_line: int = 1
    code: str = ""
    function_start_line: int | None = None  # set when `code` is the whole file
    function_end_line: int | None = None
    patched: bool = False  # ours: the program changed the text before compiling it; the file holds another
    path_in_ir: str | None = None  # ours: cached IR names this file, a copy from which it was first compiled


class CompileId(Record, frozen=True):
    """The `torch.compile` graph that a kernel was generated for."""

    frame_id: int | None = None
    frame_compile_id: int | None = None
    attempt: int = 0
    compiled_autograd_id: int | None = None


class Argument(Record, frozen=True):
    """One argument of a launch. `type` says which fields apply."""

    type: str = ""
    value: Any = None  # int, float, bool, str; a float that is not finite is "inf", "-inf" or "nan"
    repr: str | None = None  # any other class
    # Tensors. Descriptors have a shape too.
    shape: tuple[int, ...] | None = None
    stride: tuple[int, ...] | None = None
    dtype: str | None = None
    device: str | None = None
    element_size: int | None = None
    storage_offset: int | None = None
    data_ptr: str | None = None  # hexadecimal; less the offset, it tells which arguments share memory
    min: float | str | None = None
    max: float | str | None = None
    mean: float | str | None = None
    std: float | str | None = None
    tensor_hash: str | None = None
    storage_bytes: int | None = None  # ours: the size of the allocation that the tensor is a view of
    values_id: str | None = None  # ours, under `--check`: the `tensor_values` event that has its contents
    values_unknown: str | None = None  # ours, under `--check`: why an integer tensor has no such event
    # Tensor descriptors.
    base: "Argument | None" = None
    strides: tuple[int, ...] | None = None
    block_shape: tuple[int, ...] | None = None
    padding: str | None = None
    # The wrappers of triton_kernels.
    storage: "Argument | None" = None
    data: "Argument | None" = None
    layout: dict[str, Any] | None = None
    shape_max: tuple[int, ...] | None = None
    # Ours: the members of a tuple, and their names in a named tuple.
    items: "tuple[Argument, ...] | None" = None
    fields: tuple[str, ...] | None = None


class Launch(Record, frozen=True):
    """`launch`: one call of a variant."""

    name: str = ""
    hash: str | None = None  # from `compilation_metadata`
    grid: tuple[int, ...] | None = None
    arguments: dict[str, Argument] = {}  # `extracted_args`
    template_arguments: dict[str, Argument] = {}  # `extracted_inductor_args`
    metadata: dict[str, Any] = {}  # `compilation_metadata`
    stack: tuple[Frame, ...] = ()
    pid: int | None = None
    timestamp: str = ""
    benchmark: bool = False  # ours; for other traces it is read off the stack
    captured: bool = False  # ours: recorded into a CUDA graph, not executed
    test: str | None = None  # ours: pytest's node id of the test that was running


class TensorValues(Record, frozen=True):
    """`tensor_values` (ours): the memory of an integer or boolean tensor, just before a launch."""

    values_id: str = ""
    elements: tuple[int, ...] | None = None  # from its first element to its last, with any gaps between


class LaunchError(Record, frozen=True):
    """`launch_error` (ours): under `--check`, this launch failed. It also has the keys of a `launch`."""

    hash: str = ""
    message: str = ""  # the exception's class, and the first line of its text


class NanOrigin(Record, frozen=True):
    """`nan_origin` (ours): this launch wrote a NaN that it had not read. It has a `launch`'s keys too."""

    hash: str = ""
    argument: str = ""
    offset: int = 0  # of the NaN, in elements from the argument's pointer
    unconfirmed: str | None = None  # why no replay showed the rest
    program: tuple[int, ...] | None = None
    operation: str = ""  # that made it, as TTIR or the math library names it
    operands: tuple[str, ...] = ()  # "inf", "-inf", "0", "negative" or "positive"; none for a reduction
    element: tuple[int, ...] = ()  # in the operation's tile
    ttir_line: int | None = None
    store_ttir_line: int | None = None


class CheckGap(Record, frozen=True):
    """`check_gap` (ours): `--check` could not tell whether some launches of a variant made a NaN."""

    hash: str = ""
    reason: str = ""


class GpuError(Record, frozen=True):
    """`gpu_error` (ours): an error of the GPU that the program may have caught."""

    message: str = ""


class Failure(Record, frozen=True):
    """Why a variant could not be compiled or loaded."""

    type: str = ""  # the exception's class
    message: str = ""
    stage: str | None = None  # the last stage that was finished; None if the front end failed
    file: str | None = None
    line: int | None = None


class Compilation(Record, frozen=True):
    """The payload of `compilation`, and of our `compilation_failed`, which adds `error`."""

    metadata: dict[str, Any] = {}
    file_content: dict[str, str] = {}  # "<kernel>.<stage>" to text
    python_source: SourceText | None = None
    pt_info: CompileId | None = None
    sources: tuple[SourceText, ...] = ()  # ours: the other code that the IR points into
    signature: dict[str, Any] = {}  # ours: every parameter, in order, to Triton's type or "constexpr"
    definition: dict[str, Any] | None = None  # ours: what a reproducer needs to define the kernel again
    error: Failure | None = None

    @property
    def stages(self) -> dict[str, str]:
        """The text of each stage by its name, such as "ttir"."""
        return by_stage(self.file_content)


def by_stage(files: dict[str, T]) -> dict[str, T]:
    """From "<kernel>.<stage>" to the stage alone. The metadata file is no stage."""
    stages = {name.rpartition(".")[2]: content for name, content in files.items()}
    stages.pop("json", None)
    return stages


class Resources(Record, frozen=True):
    """`resources` (ours): what a variant needs of the chip. Later events fill in what earlier ones lack."""

    hash: str = ""
    registers: int | None = None
    local_bytes: int | None = None  # the stack frame of a thread, of which spills are a part
    spill_store_bytes: int | None = None
    spill_load_bytes: int | None = None


class RecordedCandidate(Record, frozen=True):
    """One configuration in a round of autotuning."""

    hash: str | None = None
    config: dict[str, Any] = {}  # constexprs and options such as num_warps
    label: str | None = None  # for a candidate that is no Triton kernel, such as a library call
    milliseconds: float | None = None  # the median
    error: str | None = None
    picked: bool = False
    pre_hook: bool = False  # the config has a hook of its own, which also runs before the real launch


class TuningCleanup(Record, frozen=True):
    """What `triton.autotune` was told to do about the side effects of the runs that it times."""

    reset_to_zero: tuple[str, ...] = ()
    restore_value: tuple[str, ...] = ()
    pre_hook: bool = False  # the user's own, which Triton runs in place of those two
    post_hook: bool = False  # the user's own, which Triton runs in place of restoring
    # The arguments that PyTorch operations changed while candidates were timed, so by one of the above.
    # A hook that writes through `.data` or with a Triton kernel is not seen. None: it could not be told.
    written: tuple[str, ...] | None = None


class AutotuneEvent(Record, frozen=True):
    """`autotune`: the tuning for one key."""

    kernel_name: str = ""
    autotune_key: str = ""
    best_config: str = ""
    configs_timings: dict[str, Any] = {}
    duration: float | None = None  # seconds
    cache_hit: bool = False
    key: dict[str, Any] = {}  # ours: the key's values by name
    candidates: tuple[RecordedCandidate, ...] = ()  # ours
    cleanup: TuningCleanup | None = None  # ours; Inductor's tuners have none, as they time copies


class KernelOrigin(Record, frozen=True):
    """The part of a model that one Inductor kernel computes."""

    name: str = ""
    path: str = ""  # equals the kernel's `python_source.file_path`; names are not unique
    aten_ops: tuple[str, ...] = ()
    source_nodes: tuple[str, ...] = ()
    model_lines: tuple[Frame, ...] = ()


class Operand(Record, frozen=True):
    """A tensor that a library is given. A size or stride is None if it is symbolic."""

    shape: tuple[int | None, ...] = ()
    stride: tuple[int | None, ...] = ()
    dtype: str | None = None


class GraphCall(Record, frozen=True):
    """A graph's launch of a kernel, or its call of a library."""

    name: str = ""  # as a profile has it: "triton_poi_fused_add_0" or "aten::mm"
    stack: tuple[int, ...] = ()  # the model's lines, as indexes into the graph's `frames`
    operands: tuple[Operand, ...] = ()  # of a matmul: its two matrices, and then its result


class InductorGraph(Record, frozen=True):
    """`inductor_graph` (ours): one compiled graph and its kernels."""

    pt_info: CompileId | None = None
    direction: str | None = None  # "forward", "backward" or "inference"
    kernels: tuple[KernelOrigin, ...] = ()
    recompile_reason: str | None = None  # only in traces without `compile_time` events
    graph_hash: str | None = None  # by which a profile names its calls
    launch_order: tuple[GraphCall, ...] = ()
    frames: tuple[Frame, ...] = ()
    sources: tuple[SourceText, ...] = ()  # the model's functions that hold those frames


class GuardFailure(Record, frozen=True):
    graph: str | None = None  # whose guard it is
    text: str = ""
    at: Frame | None = None


class RecordedGraphBreak(Record, frozen=True):
    file: str | None = None
    line: int | None = None
    reason: str = ""
    explanation: str = ""
    hints: tuple[str, ...] = ()
    skips_frame: bool = False
    stack: tuple[Frame, ...] = ()


class CompileTime(Record, frozen=True):
    """`compile_time` (ours): a period in which a thread waited for `torch.compile`, or for a C compiler."""

    kind: str = ""  # "frame", "backward", "first call" (tuning and CUDA graphs), or Triton's "launcher"
    graph: str | None = None  # such as "1/2"
    start: float = 0.0  # seconds since 1970
    phases: dict[str, float] = {}  # seconds; they add up to the period
    defined_at: Frame | None = None  # the frame's function
    operators: int | None = None
    caches: dict[str, int] = {}
    guard_failures: tuple[GuardFailure, ...] = ()
    graph_breaks: tuple[RecordedGraphBreak, ...] = ()
    failure: str | None = None
    stack: tuple[Frame, ...] = ()
    pid: int | None = None


class OptimizerCall(Record, frozen=True):
    """`optimizer_call` (ours): under `--time`, the first step that a line asks of an optimizer."""

    label: str = ""  # of its steps in the profile
    stack: tuple[Frame, ...] = ()


class GraphReplay(Record, frozen=True):
    """`graph_replay` (ours): a CUDA graph ran the launches that were captured into it."""

    replays: int = 1
    launches: dict[str, int] = {}  # hash to launches in one replay


class Device(Record, frozen=True):
    name: str = ""
    arch: str | None = None  # "sm_90", "gfx942"
    sm_count: int | None = None
    memory_bytes: int | None = None
    max_shared_bytes: int | None = None
    sm_clock_khz: int | None = None
    memory_clock_khz: int | None = None
    memory_bus_bits: int | None = None


class Environment(Record, frozen=True):
    """`environment` (ours): what a process ran on. It precedes the first kernel in each file."""

    format: int = 1
    versions: dict[str, str] = {}  # python, tritonparse, triton, torch, cuda or hip
    device: Device | None = None
    variables: dict[str, str] = {}  # only those that change code generation
    target: str | None = None  # "cuda:90" when compiled without a GPU: nothing ran, no timing is real
    interpreted: bool = False
    check: bool = False  # traced with `--check`
    launches: str | None = None  # which were traced: "all", "profiled" or "none"


class RunIdentity(Record, frozen=True):
    id: str = ""  # shared by a program and its children, and by all targets of one `tritonparse run`
    rank: int | None = None  # as a launcher such as torchrun gave it
    helper: bool = False  # one of Inductor's workers, whose end says nothing about the run


class FileOpening(Record, frozen=True):
    """The fields of `environment` that differ from process to process."""

    pid: int | None = None
    timestamp: str = ""
    run: RunIdentity | None = None
    launches: str | None = None


class ProcessEnd(Record, frozen=True):
    """`process_end` (ours): the last event of a file. Without code or exception, only the tracing ended."""

    pid: int | None = None
    timestamp: str = ""
    run: str = ""
    exit_code: int | None = None  # negative for a signal
    exception: str | None = None  # its class, and the first line of its message
    program: bool = False  # the process that began the run
    by_parent: bool = False  # written by the parent, so it does not show that the process's file is whole
    expected: bool = False  # the parent shut this worker down at `timestamp`, or left it to be shut down
    helper: bool = False  # as in `RunIdentity`


class TraceGap(Record, frozen=True):
    """`trace_gap` (ours): something that the tracer could not record."""

    message: str = ""
    events_lost: bool = False  # launches or compilations are missing
