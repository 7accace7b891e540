"""What `run --tune` tried, in words."""

import difflib
from collections.abc import Iterator

from tritonparse import words
from tritonparse.summary.findings import Finding
from tritonparse.summary.run import RunSummary
from tritonparse.trace.frames import short_path
from tritonparse.trace.trials import Trial, Trials

_ARGUMENTS_SHOWN = 16
_KERNELS_NAMED = 6


def describe_tuning(summary: RunSummary) -> str | None:
    """For the whole run. A variant on which nothing helped has no finding that would say so."""
    tried = [(kernel, v.trials) for kernel, v in summary.variants() if v.trials and v.trials.trials]
    if not tried:
        return None
    changes = words.count(sum(len(record.trials) for _, record in tried), "change")
    text = f"`--tune` tried {changes} on {words.count(len(tried), 'variant')}."
    helped = {kernel.page for kernel, record in tried if record.best}
    if names := [words.shorten(kernel.name, 44) for kernel, _ in tried if kernel.page not in helped]:
        none = "None was" if summary.has_timed_trials else "By the estimates, none is"
        text += f" {none} faster for {words.series(dict.fromkeys(names), _KERNELS_NAMED)}."
    return text


def describe_all_trials(record: Trials) -> str:
    best = record.best_trial
    outcome = f"the best is `{best.change}`" if best else "none is faster"
    basis = "" if any(trial.measured for trial in record.trials) else "by the estimates, "
    return f"{words.count(len(record.trials), 'change')} tried by `--tune`; {basis}{outcome}"


def rank_trials(record: Trials) -> list[Trial]:
    """The best, the other timed ones by their gain, those with an estimate, and then the rest."""

    def key(trial: Trial) -> tuple[bool, bool, bool, float]:
        share = trial.share_gained
        return trial.change != record.best, share is None, not trial.measured, -(share or 0)

    return sorted(record.trials, key=key)


def describe_tried(finding: Finding) -> list[str]:
    """Sentences for the head of a finding: the best trial, and each of its proposals that did not help."""
    if not finding.tried:
        return [f"Not tried: {finding.why_not_tried}."] if finding.why_not_tried else []
    shown = [each for each in finding.tried if each is finding.best_trial or each.outcome != "better"]
    withdrawn = ["The advice is withdrawn."] if finding.advice_withdrawn else []
    return [*map(describe_trial, shown), *withdrawn]


def describe_trial(trial: Trial) -> str:
    has_run = trial.measured or trial.same_results is not None
    precision = " (a change of precision)" if trial.changes_precision else ""
    verb = "Tried" if has_run or trial.outcome == "failed" else "Compiled with"
    return f"{verb} `{trial.change}`{precision}: {describe_trial_outcome(trial)}."


def describe_trial_outcome(trial: Trial) -> str:
    if trial.reason:
        return trial.reason
    is_better = trial.outcome == "better"
    times = describe_trial_times(trial)
    if is_better and trial.range_after:
        least, most = map(words.duration, trial.range_after)
        times = f"{times} ({least} to {most}, depending on the address that its atomics update)"
    parts = [times, None if is_better else trial.outcome]
    if not trial.measured:
        parts += _describe_usage(trial)
    if is_better:
        parts.append(_describe_results(trial))
    return ", ".join(filter(None, parts))


def describe_trial_times(trial: Trial) -> str | None:
    if trial.seconds_before is None or trial.seconds_after is None:
        return None
    before, after = words.duration(trial.seconds_before), words.duration(trial.seconds_after)
    before = before.removesuffix(f" {after.rpartition(' ')[2]}")
    return f"{'' if trial.measured else 'an estimated '}{before} → {after}"


def _describe_results(trial: Trial) -> str:
    if trial.same_results is None:
        return "results not compared"
    return (
        f"same results within {words.figure(100 * trial.tolerance)}%" if trial.tolerance else "same results"
    )


def _describe_usage(trial: Trial) -> Iterator[str]:
    before, after = trial.usage_before, trial.usage_after
    if before.spill_bytes is not None and after.spill_bytes not in (None, before.spill_bytes):
        old, new = (words.size(n) if n else "none" for n in (before.spill_bytes, after.spill_bytes))
        yield f"spills {old} → {new}"
    if before.registers is not None and after.registers not in (None, before.registers):
        yield f"{before.registers} → {after.registers} registers"


def list_diff_lines(trial: Trial) -> list[str]:
    """As in a unified diff, under a line with the file and the line number."""
    lines = []
    for edit in trial.edits:
        lines.append(f"@ {short_path(edit.before.file_path)}:{edit.before.start_line}")
        texts = edit.before.code.split("\n"), edit.after.code.split("\n")
        lines += [line for line in difflib.Differ().compare(*texts) if not line.startswith("?")]
    return lines


def list_steps_beside_diff(trial: Trial, trials: Trials | None) -> list[str]:
    steps = [
        trial.config and f"Add `{trial.config}` to its configs.",
        trial.call and f"Launch it with {trial.call}.",
        trial.new_warnings
        and f"With it, expect a warning from {words.series(trial.new_warnings)}, which a gate may count.",
        trial.assumes and f"It assumes that {words.series(trial.assumes)}.",
    ]
    if trials and trials.best and trials.best != trial.change:
        steps.append(f"Of all that was tried on this variant, prefer `{trials.best}`.")
    return [step for step in steps if isinstance(step, str)]


def describe_tried_launch(trials: Trials) -> str:
    grid = trials.arguments.get("(grid)")
    others = (f"{name}={value}" for name, value in trials.arguments.items() if name != "(grid)")
    return words.series([*([f"grid {grid}"] if grid else []), *others], _ARGUMENTS_SHOWN)
