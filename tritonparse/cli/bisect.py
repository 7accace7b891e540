"""`tritonparse bisect`, and the options that `compat-build` shares with it."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from tritonparse.bisect.state import BUILD_SECONDS, DEFAULT_CONDA_ENV, TEST_SECONDS, BisectState, Mode
from tritonparse.errors import TritonParseError

Command = TypeVar("Command", bound=Callable[..., Any])

_EXAMPLES = """\b
Examples:
  tritonparse bisect --releases 3.4.0..3.8.0 --reproducer repro.py --fail-on register-spill
  tritonparse bisect --triton-dir ~/triton --test-script test.py --good v3.5.1 --bad main
  tritonparse bisect --resume"""

# These may be given anew with --resume. The others decide what the saved verdicts mean.
CHANGEABLE = ("build_timeout", "test_timeout", "build_fail_action")
_NEEDED: dict[Mode, tuple[str, ...]] = {
    "commits": ("good_commit", "bad_commit"),
    "full": ("good_commit", "bad_commit", "commits_csv"),
    "llvm": ("good_llvm", "bad_llvm"),
    "pairs": ("good_llvm", "bad_llvm", "commits_csv"),
    "releases": (),
}


def absolute(_context: click.Context, _option: click.Parameter, value: str | None) -> str | None:
    """A search may be resumed from another folder."""
    return value and os.path.abspath(os.path.expanduser(value))


def _seconds(name: str, default: float, what: str) -> Callable[[Command], Command]:
    limits = click.FloatRange(0, 10_000_000, min_open=True)
    text = f"Time limit of {what}.  [default: {default:.0f}]"
    return click.option(name, type=limits, default=default, metavar="SECONDS", help=text)


_SHARED = [
    click.option("--triton-dir", metavar="DIR", callback=absolute, help="Triton's git checkout."),
    click.option(
        "--test-script",
        metavar="FILE",
        callback=absolute,
        help="Python or any executable. Exit status 0 is good, 125 skips, up to 127 is bad.",
    ),
    click.option("--build-command", metavar="LINE", help="A shell line that replaces the build."),
    _seconds("--build-timeout", BUILD_SECONDS, "each build command"),
    _seconds("--test-timeout", TEST_SECONDS, "each test"),
    click.option(
        "--conda-env",
        default=DEFAULT_CONDA_ENV,
        metavar="NAME",
        help=f"Name or path.  [default: {DEFAULT_CONDA_ENV}, or else the current environment]",
    ),
    click.option(
        "--auto-env-setup",
        is_flag=True,
        help="Clone or fetch the repositories, and create the conda environment.",
    ),
    click.option("--resume", is_flag=True, help="Go on with an earlier search."),
    click.option("--status", is_flag=True, help="Show how a search stands."),
    click.option(
        "--state",
        "state_file",
        metavar="FILE",
        type=click.Path(path_type=Path),
        help="For --resume and --status.  [default: the newest in the log folder]",
    ),
    click.option("--tui/--no-tui", default=True, help="On a terminal, show the running step live."),
]


def search_options(log_dir: str) -> Callable[[Command], Command]:
    def decorate(function: Command) -> Command:
        folder = click.option(
            "--log-dir",
            default=log_dir,
            show_default=True,
            metavar="DIR",
            type=click.Path(path_type=Path, file_okay=False, resolve_path=True),
            help="For state, logs and builds.",
        )
        for option in reversed([*_SHARED, folder]):
            function = option(function)
        return function

    return decorate


def flag_of(name: str) -> str:
    return next(
        option.opts[0] for option in click.get_current_context().command.params if option.name == name
    )


def given(*names: str) -> list[str]:
    """Those of the options that are on the command line."""
    source = click.get_current_context().get_parameter_source
    return [name for name in names if source(name) == click.core.ParameterSource.COMMANDLINE]


def at_most_one(*names: str) -> None:
    if len(chosen := given(*names)) > 1:
        raise click.UsageError(f"{' and '.join(map(flag_of, chosen))} can't be used together")


def require(options: dict[str, Any], *names: str) -> None:
    if missing := [flag_of(name) for name in names if not options[name]]:
        raise click.UsageError(f"missing {', '.join(missing)}")


def changes_on_resuming(options: dict[str, Any]) -> dict[str, object]:
    fixed = [name for name in given(*options) if name not in CHANGEABLE]
    for flag in map(flag_of, fixed):
        click.echo(f"Warning: {flag} is ignored: a resumed search keeps its settings", err=True)
    return {name: options[name] for name in given(*CHANGEABLE)}


def _split_rules(_context: click.Context, _option: click.Parameter, values: tuple[str, ...]) -> list[str]:
    if not values:
        return []
    from tritonparse.report.comparison.gate import REGRESSION, parse_conditions

    try:
        conditions = parse_conditions(values, has_baseline=True)
    except TritonParseError as error:
        raise click.UsageError(str(error).replace(f" {REGRESSION},", "")) from None
    if REGRESSION in conditions:
        raise click.BadParameter("a search has no baseline; name the rule that regressed")
    return list(conditions)


def _check_chip(_context: click.Context, _option: click.Parameter, value: str) -> str:
    from tritonparse.capture.offline import parse_target

    try:
        return parse_target(value).target
    except TritonParseError as error:
        raise click.BadParameter(str(error)) from None


@click.command(epilog=_EXAMPLES)
@click.option("--good", "good_commit", metavar="COMMIT", help="A commit where the test passes.")
@click.option("--bad", "bad_commit", metavar="COMMIT", help="A later one where it fails.")
@click.option("--releases", metavar="GOOD..BAD", help="Search released wheels, not commits. Also A,B,C.")
@click.option(
    "--reproducer",
    metavar="FILE",
    callback=absolute,
    help="In place of a test: compile this script's kernels.",
)
@click.option(
    "--fail-on",
    multiple=True,
    metavar="RULE",
    callback=_split_rules,
    help="The findings that make a reproducer bad: rules, warning or error.",
)
@click.option(
    "--chip",
    default="cuda:90",
    show_default=True,
    metavar="CHIP",
    callback=_check_chip,
    help="What a reproducer is compiled for.",
)
@click.option(
    "--target",
    type=click.Choice(["triton", "torch"]),
    default="triton",
    show_default=True,
    help="The project.",
)
@click.option(
    "--torch-dir",
    metavar="DIR",
    callback=absolute,
    help="PyTorch's git checkout. In a search of Triton, it goes on the test's PYTHONPATH.",
)
@click.option(
    "--commits-csv",
    is_flag=False,
    flag_value="commits.csv",
    metavar="[FILE]",
    callback=absolute,
    help="Pairs from compat-build: if the culprit is an LLVM bump, go on into LLVM.",
)
@click.option("--llvm-only", is_flag=True, help="Search LLVM, with one Triton commit.")
@click.option("--pair-test", is_flag=True, help="Test the pairs of --commits-csv in order.")
@click.option("--good-llvm", metavar="COMMIT", help="For --llvm-only and --pair-test.")
@click.option("--bad-llvm", metavar="COMMIT", help="For --llvm-only and --pair-test.")
@click.option(
    "--triton-commit", "triton_commit_for_llvm", metavar="COMMIT", help="For --llvm-only.  [default: HEAD]"
)
@click.option(
    "--build-fail-action",
    type=click.Choice(["skip", "abort"]),
    default="skip",
    show_default=True,
    help="When a commit doesn't build.",
)
@click.option(
    "--triton-repo",
    type=click.Choice(["oai", "meta"]),
    default="oai",
    show_default=True,
    help="For cloning and links: triton-lang/triton or facebookexperimental/triton.",
)
@search_options("bisect_logs")
@click.option("--per-commit-log", is_flag=True, expose_value=False, help="Always on: each step has a log.")
def command(
    llvm_only: bool,
    pair_test: bool,
    resume: bool,
    status: bool,
    state_file: Path | None,
    log_dir: Path,
    tui: bool,
    **options: Any,
) -> None:
    """Find the first bad release or commit of Triton, LLVM or PyTorch.

    Commits are built in a private clone, so your checkout stays as it is.
    """
    from tritonparse.bisect import actions

    at_most_one("llvm_only", "pair_test", "resume", "status", "releases")
    if status and not (state_file or actions.STORE.newest(log_dir)):
        click.echo(f"No state file in {log_dir}: no search is in progress.")
    elif status:
        actions.show_status(actions.STORE.find(state_file, log_dir))
    elif resume:
        actions.resume(actions.STORE.find(state_file, log_dir), tui, changes_on_resuming(options))
    elif state_file:
        raise click.UsageError("--state needs --resume or --status")
    else:
        default: Mode = "releases" if given("releases") else "full" if options["commits_csv"] else "commits"
        mode: Mode = "llvm" if llvm_only else "pairs" if pair_test else default
        _check_usage(mode, options)
        actions.start(_new_state(mode, options), log_dir, tui)


def _check_usage(mode: Mode, options: dict[str, Any]) -> None:
    at_most_one("test_script", "reproducer")
    if options["target"] == "torch" and mode not in ("commits", "releases"):
        raise click.UsageError("--target torch has no LLVM phases")
    for name in ("good_commit", "bad_commit", "commits_csv", "build_command", "triton_dir", "torch_dir"):
        at_most_one("releases", name)
    if given("fail_on", "chip") and not options["reproducer"]:
        raise click.UsageError("--fail-on and --chip need --reproducer")
    folder = [] if mode == "releases" else [f"{options['target']}_dir"]
    require(options, *folder, "fail_on" if options["reproducer"] else "test_script", *_NEEDED[mode])


def _new_state(mode: Mode, options: dict[str, Any]) -> BisectState:
    from tritonparse.bisect.releases import parse_releases

    for name in {name for names in _NEEDED.values() for name in names}.difference(_NEEDED[mode]):
        options[name] = None
    commit = options["triton_commit_for_llvm"] or "HEAD"
    options["triton_commit_for_llvm"] = commit if mode == "llvm" else None
    if (text := options.pop("releases")) is not None:
        try:
            versions = parse_releases(text)
        except TritonParseError as error:
            raise click.BadParameter(str(error), param_hint="--releases") from None
        ends = {"good_commit": versions[0], "bad_commit": versions[-1]}
        options |= ends if ".." in text else {**ends, "releases": versions}
    return BisectState(phase="triton_bisect", mode=mode, start_dir=os.getcwd(), **options)
