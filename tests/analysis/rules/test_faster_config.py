import pytest

from tests.analysis import slow_kernels as kernels
from tests.analysis.compiling import copy_of, findings
from tritonparse.analysis.finding import NotChecked
from tritonparse.trace.trials import Trial, Trials, TrialsOfFinding

pytestmark = pytest.mark.triton

RULE = "faster-config"
SLOWER = Trial("num_warps=2", "worse", 100e-6, 150e-6, measured=True)
FASTER = Trial("num_warps=8", "better", 100e-6, 70e-6, measured=True, same_results=True)


def findings_after(record):
    return findings(RULE, copy_of(kernels.compile_scale(2048), trials=record, environment=None))


def test_a_gain_that_no_other_finding_shows():
    (finding,) = findings_after(Trials(trials=(SLOWER, FASTER), best=FASTER.change))
    assert (finding.message, finding.best_trial) == ("takes 30% less time with another config", FASTER)


@pytest.mark.parametrize(
    "record",
    [
        Trials(),
        Trials(trials=(SLOWER,)),
        Trials(trials=(FASTER,), findings=(TrialsOfFinding("small-grid", trials=(0,)),), best=FASTER.change),
    ],
)
def test_nothing_is_faster_or_another_finding_shows_it(record):
    assert findings_after(record) == []


@pytest.mark.parametrize(
    ("record", "why"), [(None, "--tune"), (Trials(trials=(SLOWER,), stopped="the time ran out"), "ran out")]
)
def test_a_search_that_did_not_end_is_no_clean_result(record, why):
    with pytest.raises(NotChecked, match=why):
        findings_after(record)
