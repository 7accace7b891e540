"""Real worker processes, with kernels computed on the CPU."""

import contextlib

import pytest
import torch

from tritonparse.tune.processes import Deadline, OutOfTime, TrialProcesses
from tritonparse.tune.requests import Original, TrialError
from tritonparse.tune.running import _move

pytestmark = pytest.mark.slow

# Without TTIR, every tensor counts as read and written.
MODULE = """
import os, time, torch

def prepare():
    return (1,), {{"x": torch.empty(64, device="cuda"), "y": torch.empty(64, device="cuda")}}

def launch(grid, arguments):
    x, y = arguments.values()
    {}
"""


@pytest.fixture(scope="module")
def processes(tmp_path_factory):
    with contextlib.closing(
        TrialProcesses("interpret", "cuda:90", tmp_path_factory.mktemp("trials"), 1, Deadline(600))
    ) as found:
        yield found


@pytest.fixture
def start(processes, tmp_path):
    def start(statement, x):
        for position, tensor in enumerate([x, torch.arange(64.0)]):
            torch.save(tensor.view(torch.uint8), tmp_path / str(position))
        original = Original(
            processes.write(MODULE.format(statement)), tmp_path, "", {"x": "*fp32", "y": "*fp32"}
        )
        processes.load(original, None)
        return original, lambda text: processes.compare(original, processes.write(MODULE.format(text)), False)

    return start


def test_each_trial_starts_from_the_saved_inputs_and_a_crash_or_hang_costs_one(start, processes):
    original, compare = start("y += x", torch.arange(64.0))
    assert compare("y.copy_(2 * torch.arange(64.0))").same
    assert compare("y[:63] += x[:63]") == (False, 0, "y")
    with pytest.raises(TrialError, match="crashed"):
        compare("os.abort()")
    processes._run_seconds[original.module] = 1
    with pytest.raises(TrialError, match="did not end in 1 s"):
        compare("time.sleep(600)")
    assert compare("y += x").same


def test_an_error_that_leaves_the_gpu_usable_costs_no_new_process(start):
    _, compare = start("y += x", torch.arange(64.0))
    messages = set()
    for _ in range(2):
        with pytest.raises(TrialError, match="ValueError") as raised:
            compare("raise ValueError(os.getpid())")
        messages.add(str(raised.value))
    assert len(messages) == 1


def test_a_tensor_that_is_moved_keeps_its_layout_and_alignment_and_comes_back():
    tensor = torch.arange(1000.0)[1:].view(37, 27)[:, ::2]
    home, values = tensor.data_ptr(), tensor.clone()
    addresses = set()
    for _ in _move([tensor], 4):
        assert (tensor.shape, tensor.stride(), tensor.data_ptr() % 16) == ((37, 14), (27, 2), 4)
        addresses.add(tensor.zero_().data_ptr() % 16384)
    assert len(addresses) == 4
    assert tensor.data_ptr() == home and torch.equal(tensor, values)


def test_both_sides_are_timed_equally_often(start, processes):
    original, _ = start("y += x", torch.arange(64.0))
    (times,) = processes.time(original, original.module)
    assert len(times.before) == len(times.after) >= 7
    assert not times.is_faster


@pytest.mark.parametrize(
    ("statement", "why"), [("pass", "changes no tensor"), ("y.normal_()", "from run to run")]
)
def test_an_original_without_results_to_compare_is_refused(start, statement, why):
    with pytest.raises(TrialError, match=why):
        start(statement, torch.arange(64.0))


@pytest.mark.gpu
def test_a_fault_of_the_gpu_costs_one_trial(tmp_path):
    for position in "01":
        torch.save(torch.arange(64.0).view(torch.uint8), tmp_path / position)
    with contextlib.closing(TrialProcesses("gpu", "cuda:90", tmp_path, 1, Deadline(600))) as processes:
        module = processes.write(MODULE.format("y += x"))
        original = Original(module, tmp_path, "", {"x": "*fp32", "y": "*fp32"})
        processes.load(original, None)
        with pytest.raises(TrialError, match="device-side assert"):
            processes.compare(original, processes.write(MODULE.format("y += x[x.long() + 64]")), False)
        assert processes.compare(original, module, False).same


def test_the_deadline_ends_a_trial_that_is_under_way(tmp_path):
    with contextlib.closing(TrialProcesses("compile", "cuda:90", tmp_path, 1, Deadline(1))) as processes:
        (result,) = processes.compile([processes.write("import time; time.sleep(600)")])
    assert isinstance(result, OutOfTime)
