"""`tritonparse run`."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tritonparse.cli.options import read_chip
from tritonparse.cli.report import read_report_options, shared_options

if TYPE_CHECKING:
    from tritonparse.capture.program import Program

_EXAMPLES = """\b
Examples:
  tritonparse run --target cuda:90 kernels.py
  tritonparse run -o report train.py --steps 3
  tritonparse run --time -o report train.py
  tritonparse run --tune kernels.py
  tritonparse run --check --target cuda:90 -o report kernels.py
  tritonparse run --target cuda:90 --target hip:gfx942 -o report kernels.py
  tritonparse run -o report -m pytest tests/test_kernels.py"""
_TUNE_SECONDS = 60
# Without -o these would do nothing, unless a package holds the pages that they are for.
_FOR_PAGES = ("notes", "compare", "blobs", "max_size")


def _split_targets(_context: click.Context, _option: click.Parameter, values: tuple[str, ...]) -> list[str]:
    return [read_chip(text) for value in values for text in value.split(",")]


def _complete_target(_context: click.Context, _option: click.Parameter, start: str) -> list[str]:
    from tritonparse.capture.offline.targets import CHIPS

    return [target for target in CHIPS if target.startswith(start)]


def _tell(message: str) -> None:
    click.echo(message, err=True)


def _refuse_conflicts(program: "Program", tune: bool, tune_seconds: int | None) -> None:
    if program.interpret and not program.targets:
        raise click.UsageError("--interpret needs --target")
    if program.time and program.targets:
        raise click.UsageError("--time measures on a GPU, and with --target no kernel runs on one")
    if program.time and program.check:
        raise click.UsageError("--check adds work on the GPU around each launch, which --time would measure")
    if program.counters and program.targets:
        raise click.UsageError("--counters measures on a GPU, and with --target no kernel runs on one")
    if program.counters and program.time:
        raise click.UsageError("--counters and --time both need the GPU's profiler; run once with each")
    if tune_seconds and not tune:
        raise click.UsageError("--tune-seconds needs --tune")
    if tune and program.time:
        raise click.UsageError("--tune copies the inputs of launches, which --time would measure")


def _refuse_options_for_pages(options: dict[str, Any]) -> None:
    has_package = options["zip"] or options["single_file"]
    for name in ("scheduler", *(() if has_package else _FOR_PAGES)):
        if options[name]:
            raise click.UsageError(f"--{name.replace('_', '-')} is for building a report, so it needs -o DIR")


@click.command(epilog=_EXAMPLES, context_settings={"allow_interspersed_args": False})
@click.option(
    "--target",
    "targets",
    multiple=True,
    metavar="CHIP",
    callback=_split_targets,
    shell_complete=_complete_target,
    help="Compile for this chip without a GPU, as in cuda:90 or hip:gfx942. Can be repeated.",
)
@click.option("--interpret", is_flag=True, help="With --target: compute the kernels' outputs on the CPU.")
@click.option(
    "--check",
    is_flag=True,
    help="Also check values: follow the indexes in tensors, find new NaNs, and wait for each launch.",
)
@click.option("--time", is_flag=True, help="Measure each kernel's time on the GPU, with PyTorch's profiler.")
@click.option("--counters", is_flag=True, help="Measure each line's time on the GPU, with Nsight Compute.")
@click.option("--tune", is_flag=True, help="Afterwards, try the advice on the kernels with the most to gain.")
@click.option(
    "--tune-seconds",
    metavar="N",
    type=click.IntRange(min=1),
    help=f"The time for --tune.  [default: {_TUNE_SECONDS}]",
)
@click.option("--trace-dir", metavar="DIR", type=click.Path(path_type=Path), help="Keep the trace here.")
@click.option(
    "-o",
    "--out",
    metavar="DIR",
    type=click.Path(path_type=Path),
    help="Build the HTML report in this folder.",
)
@shared_options
@click.option("-m", "is_module", is_flag=True, help="SCRIPT names a module, as with python -m.")
@click.argument("script", metavar="SCRIPT")
@click.argument("arguments", metavar="[ARG]...", nargs=-1, type=click.UNPROCESSED)
def command(
    targets: list[str],
    interpret: bool,
    check: bool,
    time: bool,
    counters: bool,
    tune: bool,
    tune_seconds: int | None,
    trace_dir: Path | None,
    out: Path | None,
    is_module: bool,
    script: str,
    arguments: tuple[str, ...],
    **options: Any,
) -> None:
    """Trace a Python program with its child processes, and say what deserves attention, also if it fails.

    Without -o, this prints what `tritonparse explain` would. With -o, it builds the report.

    Options go before SCRIPT; all that follows it is passed to the program.
    """
    import dataclasses

    from tritonparse.capture.program import Program, trace_program
    from tritonparse.cli.building import explain_trace, write_report
    from tritonparse.compare.baseline import check_baseline

    command_line = [*(["-m"] if is_module else ["--"]), script, *arguments]
    program = Program(command_line, targets, interpret, time, check, counters)
    _refuse_conflicts(program, tune, tune_seconds)
    if not is_module and not os.path.exists(script):
        is_python = os.path.basename(script).startswith("python")
        hint = "; name the script alone, without `python`" if is_python else ""
        raise click.ClickException(f"{script}: no such file{hint}")
    if out is None:
        _refuse_options_for_pages(options)
        scratch = tempfile.TemporaryDirectory(prefix="tritonparse-report-")
        options["out"] = Path(click.get_current_context().with_resource(scratch), "report")
    checked = read_report_options({"out": out} | options | {"title": options["title"] or Path(script).name})
    if checked.baseline:
        check_baseline(checked.baseline, checked.rank)
    inputs = None
    if tune and (interpret or not targets):  # a kernel that is skipped has no results to compare
        inputs = click.get_current_context().with_resource(
            tempfile.TemporaryDirectory(prefix="tritonparse-inputs-")
        )
    program = dataclasses.replace(program, inputs_folder=inputs)
    gate: list[int] = []

    def report(trace: Path) -> None:
        is_kept = trace_dir is not None
        gate.append(write_report([trace], checked) if out else explain_trace(trace, checked, is_kept=is_kept))

    def try_advice(trace: Path) -> Iterator[tuple[str, dict[str, Any]]]:
        from tritonparse.tune import tune_trace

        return tune_trace(trace, Path(inputs) if inputs else None, tune_seconds or _TUNE_SECONDS, _tell)

    status = trace_program(
        program,
        trace_dir,
        report=report,
        tell=_tell,
        status_if_empty=0 if checked.fail_on else 1,  # a gate decides for itself
        add_events=try_advice if tune else None,
    )
    raise click.exceptions.Exit(status or max(gate, default=0))
