"""From a recorded launch to the pieces of code that a template is filled with."""

import base64
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tritonparse.reproducer import header
from tritonparse.reproducer.arguments import Arguments, plain_value
from tritonparse.reproducer.definition import Definition, Function, Value, parameters, read_definition
from tritonparse.reproducer.literals import (
    LINE_WIDTH,
    dotted,
    file_name,
    identifier,
    indented,
    listed,
    literal,
    wrapped,
)
from tritonparse.reproducer.module import Module
from tritonparse.reproducer.recovery import ReadFile, recover_definition
from tritonparse.reproducer.specialization import Specialization, code_variables, launch_options
from tritonparse.reproducer.templates import helpers
from tritonparse.reproducer.tensors import DIGEST_DIGITS
from tritonparse.reproducer.types import KernelImportMode, MissingSourceError, Recording, ReproducerError
from tritonparse.trace.events import Argument
from tritonparse.trace.frames import is_generated

_ALLOCATOR = 'triton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.int8, device="cuda"))'


@dataclass(frozen=True)
class Origin:
    """Where `default` mode imports a kernel from."""

    folder: str
    module: str


@dataclass(frozen=True)
class Choices:
    mode: KernelImportMode = KernelImportMode.COPY
    origin: Origin | None = None
    blobs: Mapping[str, bytes | None] = field(default_factory=dict)  # gzipped, or None: beside the script
    ttir_file: str | None = None  # beside the script; without one, the TTIR is inside it
    read_file: ReadFile | None = None
    recorded_arguments: Mapping[str, Any] | None = None  # as JSON; asks for all that templates may rely on
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Parts:
    name: str
    header: str
    path_setup: str
    kernel: str
    utilities: str
    setup: str
    invocation: str
    exact: tuple[str, ...]
    invented: tuple[str, ...]


def build_parts(recording: Recording, choices: Choices) -> Parts:
    name = file_name(str(recording.compilation.metadata.get("name") or recording.launch.name))
    try:
        return _Builder(recording, choices, name).build()
    except MissingSourceError as error:
        usable = "ttir" in recording.compilation.stages and choices.mode != KernelImportMode.OVERRIDE_TTIR
        cure = ". --kernel-import override-ttir replays its recorded IR instead" if usable else ""
        raise MissingSourceError(f"no reproducer for {name}: {error}{cure}") from None
    except ReproducerError as error:
        raise ReproducerError(f"no reproducer for {name}: {error}") from None
    except (RecursionError, OverflowError):
        raise ReproducerError(
            f"no reproducer for {name}: the trace nests too deeply or is out of range"
        ) from None


def definition_of(recording: Recording, read_file: ReadFile | None = None) -> Definition:
    recorded = recording.compilation.definition
    return read_definition(recorded) if recorded else recover_definition(recording, read_file)


def is_inductor(recording: Recording) -> bool:
    source = recording.compilation.python_source
    return bool(source and (is_generated(source.file_path) or source.code.startswith("@triton_heuristics.")))


class _Builder:
    def __init__(self, recording: Recording, choices: Choices, name: str) -> None:
        self.recording, self.choices, self.name = recording, choices, name
        self.compilation, self.launch = recording.compilation, recording.launch
        self.from_ir = choices.mode == KernelImportMode.OVERRIDE_TTIR
        if not self.launch.grid or len(self.launch.grid) > 3:
            raise ReproducerError("the trace has neither the grid nor the arguments of this launch")
        self.grid = self.launch.grid
        self.definition = self._stub() if self.from_ir else definition_of(recording, choices.read_file)
        self.parameters = parameters(self.definition.kernel)
        self.specialization = Specialization.of(self.compilation)
        self.module = Module(self.definition.functions)
        self.arguments = Arguments(self.module, choices.blobs, self._constant_in_tuple)
        self.options = launch_options(self.compilation)

    def build(self) -> Parts:
        kernel = self._kernel()
        values = {name: self._argument(position, name) for position, name in enumerate(self.parameters)}
        if self.module.missing and not self.from_ir:
            raise MissingSourceError(f"the trace lacks {listed(dict.fromkeys(self.module.missing))}")
        if self._is_ordinary_launch():
            options = [f"{key}={literal(v)}" for key, v in self.options.items() if key not in values]
            invocation = wrapped(f"{kernel}[grid](", ["**args_dict", *options], ")", indent=2)
            compiling = []
        else:
            compiling = self._compile_explicitly(kernel, values)
            self.grid = (*self.grid, 1, 1)[:3]
            invocation = "compile_kernel()[grid](*args_dict.values())"
            if self.choices.recorded_arguments is not None:  # a template may bring a shorter grid
                invocation = invocation.replace("[grid]", "[(*grid, 1, 1)[:3]]")
        utilities = self._utilities([*compiling, self._make_arguments(values)])
        if self.choices.recorded_arguments is not None:
            self.module.blocks.append(f"imported_kernel_function = {kernel}")
        exact, invented = header.exact_and_invented(self.arguments.tensors, self.from_ir)
        about = header.describe(self.recording, self.name, exact, invented, self.choices.notes)
        code = f"{self._imports()}\n\n\n{self.module.text()}"
        return Parts(
            self.name, about, self._path_setup(), code, utilities, self._setup(), invocation, exact, invented
        )

    def _stub(self) -> Definition:
        """A kernel with the recorded one's parameters and no body."""
        if "tt.func" not in self.compilation.stages.get("ttir", ""):
            raise ReproducerError("the trace has no TTIR for it")
        names = [identifier(name) for name in self.compilation.signature or self.launch.arguments]
        name = self.name if self.name.isidentifier() else "kernel"
        source = (
            wrapped(f"def {identifier(name)}(", names, "):") + '\n    """Only its parameters are used."""'
        )
        return Definition([Function(name, source)])

    def _kernel(self) -> str:
        compiled_name = self.compilation.metadata.get("name")
        if self.choices.origin is None:
            return self.module.function(
                0, compiled_name=compiled_name if isinstance(compiled_name, str) else None
            )
        original = identifier(self.definition.kernel.name)
        name = self.module.names.take(original)
        self.module.blocks.append(
            f"from {dotted(self.choices.origin.module)} import {original}"
            + (f" as {name}" if name != original else "")
            + "\n\n# Below any autotuner and heuristics: their recorded choices are among the arguments.\n"
            f"while not isinstance({name}, triton.JITFunction):\n    {name} = {name}.fn"
        )
        return name

    def _argument(self, position: int, name: str) -> str:
        argument, constants = self.launch.arguments.get(name), self.specialization.constants
        constant = self.definition.constants.get(name)
        if constant is not None and (argument is None or constant.kind != "unknown" or constant.name):
            return self.module.expression(constant, constant.name or f"the argument {name}")
        if argument is None and (position,) in constants:
            value = constants[position,]
            argument = Argument(type=type(value).__name__, value=value)
        if argument is None:
            why = "; it was captured into a CUDA graph" if self.launch.captured else ""
            raise ReproducerError(f"the trace lacks the argument {name} of this launch{why}")
        if self.from_ir and (position,) in constants:
            return self.module.expression(plain_value(argument), name)  # the IR has it already
        return self.arguments.expression(name, argument, (position,))

    def _is_ordinary_launch(self) -> bool:
        if self.from_ir or is_inductor(self.recording):
            return False
        # A parameter named like an option sets both, when passed by name.
        if any(
            self.launch.arguments[key].value != v
            for key, v in self.options.items()
            if key in self.launch.arguments
        ):
            return False
        return self.specialization.follows_from_arguments(
            self.recording, self.definition.kernel, self.parameters, self.arguments.tensor_of
        )

    def _compile_explicitly(self, kernel: str, values: dict[str, str]) -> list[str]:
        """Moves the constants out of `values`, to where both compiling and launching can see them."""
        signature = self.specialization.signature(self.recording, self.parameters)
        constants = {literal(name): values[name] for name in values if signature[name] == "constexpr"}
        values.update({name: f"CONSTANTS[{literal(name)}]" for name in values if literal(name) in constants})
        constants |= {literal(path): code for path, code in self.arguments.constants_in_tuples.items()}
        attributes = {path: hints for path, hints in (self.specialization.attributes or {}).items() if hints}
        members = [
            kernel,
            _dictionary("signature=", {literal(k): literal(v) for k, v in signature.items()}, 2),
            "constexprs=CONSTANTS",
            _dictionary("attrs=", {literal(k): literal(v) for k, v in attributes.items()}, 2),
        ]
        self.module.imports.add("import functools")
        body = [
            '"""Compiles with the recorded types and hints, which the arguments alone do not imply."""',
            wrapped(f"source = {self._source_class()}(", members, ")", indent=1),
            _dictionary("options = ", {literal(k): literal(v) for k, v in self.options.items()}, 1),
            "return triton.compile(source, options=options)",
        ]
        compile_kernel = "@functools.cache\ndef compile_kernel():\n" + indented("\n".join(body))
        return [_dictionary("CONSTANTS = ", constants, 0), compile_kernel]

    def _constant_in_tuple(self, path: tuple[int, ...], argument: Argument) -> Value | None:
        """The value of a tuple's member, if the variant was compiled for it."""
        if path not in self.specialization.constants:
            return None
        name = self.parameters[path[0]] + "".join(f"[{index}]" for index in path[1:])
        return self.definition.constants.get(name) or plain_value(argument)

    def _source_class(self) -> str:
        if self.from_ir:
            return "RecordedIR"
        if self.definition.kernel.kind == "gluon":
            return self.module.imported("triton.experimental.gluon._runtime", "GluonASTSource")
        return "triton.compiler.ASTSource"

    def _make_arguments(self, values: dict[str, str]) -> str:
        tensors = self.arguments.tensors.statements()
        seed = (
            ["torch.manual_seed(0)"] if any("rand" in line or "normal(" in line for line in tensors) else []
        )
        result = _dictionary("return ", {literal(name): value for name, value in values.items()}, 1)
        return "def make_arguments():\n" + indented("\n".join([*seed, *tensors, result]))

    def _utilities(self, launch_specific: list[str]) -> str:
        used = {"warn_if_different", *self.arguments.helpers, *self.arguments.tensors.helpers}
        where = {literal(what): literal(v) for what, v in header.recorded_on(self.recording).items()}
        data = [_dictionary("RECORDED_ON = ", where, 0)]
        if self.choices.recorded_arguments is not None:
            used |= {"from_json", "normal", "view"}
            recorded = {literal(name): literal(v) for name, v in self.choices.recorded_arguments.items()}
            data.append(_dictionary("RECORDED_ARGUMENTS = ", recorded, 0))
        if self.from_ir:
            used.add("RecordedIR")
            data.append(f"TTIR = {self._ttir()}")
        embedded = {digest: blob for digest, blob in self.choices.blobs.items() if blob is not None}
        if embedded and "recorded" in used:
            used = used - {"recorded"} | {"embedded"}
            blobs = {literal(digest[:DIGEST_DIGITS]): _base64(blob) for digest, blob in embedded.items()}
            data.append(_dictionary("BLOBS = ", blobs, 0))
        chosen = [helper for name, helper in helpers().items() if name in used]
        self.module.imports.update(line for helper in chosen for line in helper.imports)
        return "\n\n\n".join([*launch_specific, *(helper.code for helper in chosen), *data])

    def _ttir(self) -> str:
        if self.choices.ttir_file is not None:
            self.module.imports.add("from pathlib import Path")
            return f'(Path(__file__).parent / {literal(self.choices.ttir_file)}).read_text(encoding="utf-8")'
        lines = self.compilation.stages["ttir"].splitlines(keepends=True)
        return "(\n" + indented("\n".join(map(literal, lines))) + "\n)"

    def _imports(self) -> str:
        variables = code_variables(self.recording)
        lines = self.module.imports | {"import sys", "import os"}
        ordered = sorted(lines, key=lambda line: (line.startswith("from"), line))
        standard = [line for line in ordered if line.split()[1].partition(".")[0] in sys.stdlib_module_names]
        groups = [
            standard,
            [
                f"os.environ.setdefault({literal(name)}, {literal(value)})"
                for name, value in variables.items()
            ],
            [line for line in ordered if line not in standard],
        ]
        return "\n\n".join("\n".join(group) for group in groups if group)

    def _path_setup(self) -> str:
        origin = self.choices.origin
        return f"import sys\n\nsys.path.insert(0, {literal(origin.folder)})\n" if origin else ""

    def _setup(self) -> str:
        scratch = [_ALLOCATOR] if self.compilation.metadata.get("global_scratch_size") else []
        lines = [
            "warn_if_different()",
            *scratch,
            f"grid = {literal(self.grid)}",
            "args_dict = make_arguments()",
        ]
        return "\n".join(lines)


def _dictionary(opening: str, entries: Mapping[str, str], indent: int) -> str:
    return wrapped(opening + "{", (f"{key}: {value}" for key, value in entries.items()), "}", indent)


def _base64(blob: bytes) -> str:
    text = base64.b64encode(blob).decode()
    lines = (text[start : start + LINE_WIDTH] for start in range(0, len(text), LINE_WIDTH))
    return '"""\n' + "\n".join(lines) + '\n"""'
