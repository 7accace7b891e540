"""Putting what `run --tune` tried on a variant at its findings."""

from msgspec.structs import replace

from tritonparse.analysis.cost import is_worth_a_warning
from tritonparse.summary.findings import Finding, Gain
from tritonparse.summary.kernels import VariantSummary
from tritonparse.trace.trials import Trial, Trials

_REFUTED = ("worse", "different results", "wrong", "failed")


def with_trials(variant: VariantSummary, record: Trials | None) -> VariantSummary:
    if record is None:
        return variant
    trials, owners = dict(enumerate(record.trials)), {(f.rule, f.line, f.edit): f for f in record.findings}
    findings = []
    for finding in variant.findings:
        if owner := owners.get(finding.key_of_trials):
            tried = tuple(trials[index] for index in owner.trials if index in trials)
            why_not = None if tried else owner.why_not_tried or record.stopped
            finding = replace(finding, tried=tried, why_not_tried=why_not)
            if owner.advice in trials:
                finding = _after_trying(finding, trials[owner.advice])
        findings.append(_with_measured_gain(finding, record))
    return replace(variant, findings=tuple(sorted(findings, key=lambda f: f.sort_key)), trials=record)


def _after_trying(finding: Finding, advice: Trial) -> Finding:
    """Only a measured time shows that the cause costs nothing. Advice that cannot be followed does not."""
    if advice.outcome in _REFUTED:
        finding = replace(finding, advice="", advice_withdrawn=True)
    if advice.measured and advice.outcome in ("no gain", "worse") and not finding.best_trial:
        finding = replace(finding, severity="note", gain=None, severity_before_trials=finding.severity)
    return finding


def _with_measured_gain(finding: Finding, record: Trials) -> Finding:
    """It takes the place of the estimate, and the variant's best trial can make a warning of a note."""
    best = finding.best_trial
    if not (best and best.measured and best.seconds_before and (share := best.share_gained)):
        return finding
    seconds = share * best.seconds_before
    gain = Gain(round(share, 3), round(seconds, 9), round(seconds * record.launches, 9))
    if finding.severity == "note" and best.change == record.best and is_worth_a_warning(gain):
        return replace(finding, gain=gain, severity="warning", severity_before_trials="note")
    return replace(finding, gain=gain)
