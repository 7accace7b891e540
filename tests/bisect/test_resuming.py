import json
import os
import signal
from pathlib import Path

import psutil
import pytest

from tests.bisect.toy import BUILD, last_line, read_state, run, snapshot, start, state_path
from tritonparse.bisect import store


def start_and_hold(toy, commit):
    """A search whose build of `commit` leaves a damaged file and hangs, once; and the hanging process."""
    pipe = toy.home / "pipe"
    os.mkfifo(pipe)
    hold = 'mkdir -p build; : > build/damaged; sleep 300 & echo $! > "$HOME/pipe"; wait'
    build = f'if [ -p "$HOME/pipe" -a {{TRITON_COMMIT}} = {commit} ]; then {hold}; fi; '
    build += f"[ ! -e build/damaged ] && {BUILD}"
    child = start(
        *toy.arguments(toy.check("triton", 4), build=build),
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    sleeper = psutil.Process(int(pipe.read_text()))
    pipe.unlink()
    return child, sleeper


def has_ended(process):
    for _ in range(300):
        try:
            if process.status() == psutil.STATUS_ZOMBIE:
                return True
            process.wait(0.1)
        except psutil.NoSuchProcess:
            return True
        except psutil.TimeoutExpired:
            continue
    return False


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_in_a_build(toy, number, monkeypatch):
    before = snapshot(toy.root)
    child, sleeper = start_and_hold(toy, toy.triton[5])
    assert "is running in another process" in run("bisect", "--resume", status=1)
    child.send_signal(number)
    output = child.communicate()[0]

    assert child.returncode != 0 and has_ended(sleeper)
    assert ("To go on: tritonparse bisect --resume" in output) == (number != signal.SIGKILL)
    assert snapshot(toy.root) == before
    assert "2 steps in" in run("bisect", "--status")

    path = state_path().absolute()
    monkeypatch.chdir(toy.root.parent.parent)
    output = run("bisect", "--resume", "--state", path)
    assert "Step 3" in output and "Step 2" not in output
    assert last_line(output) == f"First bad commit: {toy.triton[4]}"


def test_it_resumes_to_the_same_answer_from_within_each_phase(toy, monkeypatch):
    saved, save = [], store.save
    with monkeypatch.context() as patch:
        patch.setattr(store, "save", lambda state, path: (save(state, path), saved.append(path.read_text())))
        Path("commits.csv").write_text("".join(f"{triton},{llvm}\n" for triton, llvm in toy.fixes()))
        answer = last_line(run(*toy.arguments(toy.check("llvm", 5), "--commits-csv", good=6, bad=7)))
    points = [step["point"] for step in read_state()["steps"]]
    assert answer == f"First bad commit: {toy.llvm[5]}"
    # The last that was saved in each.
    by_phase = {json.loads(text)["phase"]: text for text in saved}
    assert list(by_phase) == ["triton_bisect", "type_check", "pair_test", "llvm_bisect", "completed"]
    for text in [by_phase["triton_bisect"], by_phase["pair_test"], saved[-3], saved[-2]]:
        state_path().write_text(text)
        assert last_line(run("bisect", "--resume")) == answer
        assert [step["point"] for step in read_state()["steps"]] == points


def test_after_a_wrong_test_is_mended_both_ends_are_tested_again(toy):
    output = run(*toy.arguments(toy.check("triton", 99), good=3, bad=4), status=1)
    assert "both ends are good" in output and read_state()["phase"] == "failed"
    toy.check("triton", 4)
    assert last_line(run("bisect", "--resume")) == f"First bad commit: {toy.triton[4]}"
    assert [step["counts"] for step in read_state()["steps"]] == [False, False, True, True]


def original_state(toy, **known):
    """With the keys that TritonParse 0.6.0 writes."""
    state = {
        "triton_dir": str(toy.root),
        "test_script": str(toy.check("llvm", 5)),
        "good_commit": "HEAD~3",
        "bad_commit": "HEAD",
        "commits_csv": str(toy.home / "commits.csv"),
        "conda_env": "triton_bisect",
        "log_dir": "/elsewhere/bisect_logs",
        "build_command": BUILD,
        "session_name": "20260102_030405",
        "triton_repo": "oai",
        "build_fail_action": "skip",
        "phase": "triton_bisect",
        "started_at": "2026-01-02T03:04:05.678901",
        "updated_at": "2026-01-02T03:04:05.678901",
    }
    unknown = "triton_culprit is_llvm_bump old_llvm_hash new_llvm_hash failing_pair_index good_llvm bad_llvm"
    state |= dict.fromkeys([*unknown.split(), "triton_commit_for_llvm", "llvm_culprit", "error_message"])
    (toy.home / "bisect_logs").mkdir()
    (toy.home / "bisect_logs/20260102_030405_state.json").write_text(json.dumps(state | known))


@pytest.mark.parametrize("phase", ["triton_bisect", "pair_test", "llvm_bisect"])
def test_a_state_of_the_original_resumes_in_its_phase(toy, phase):
    rows = toy.fixes()
    Path("commits.csv").write_text("".join(f"{triton},{llvm}\n" for triton, llvm in rows))
    known = {} if phase == "triton_bisect" else {"triton_culprit": toy.triton[7], "is_llvm_bump": True}
    if phase == "llvm_bisect":
        known |= {"good_llvm": toy.llvm[2], "bad_llvm": toy.llvm[6], "triton_commit_for_llvm": rows[1][0]}
    original_state(toy, phase=phase, **known)
    assert phase in run("bisect", "--status")
    assert last_line(run("bisect", "--resume")) == f"First bad commit: {toy.llvm[5]}"
    assert read_state()["steps"][0]["phase"] == phase


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:100], "is damaged"),
        (lambda text: "", "is damaged"),
        (lambda text: "[]", "is damaged"),
        (lambda text: "{}", "is damaged"),
        (lambda text: text.replace('"triton_bisect", "started', '"lunch", "started'), "$.phase"),
        (lambda text: text.replace("20260102_030405", "../../elsewhere"), "$.session_name"),
        (
            lambda text: text.replace("{", '{"format": 2,', 1),
            "has format 2, and this tritonparse reads up to 1",
        ),
    ],
)
def test_a_damaged_state_gets_one_message_and_stays(toy, change, message):
    original_state(toy)
    text = change(state_path().read_text())
    state_path().write_text(text)
    for mode in ("--resume", "--status"):
        output = run("bisect", mode, status=1)
        assert message in output and state_path().name in output and output.count("\n") == 1
    assert state_path().read_text() == text


def test_without_a_state(home):
    assert "no search is in progress" in run("bisect", "--status")
    assert "holds no state file" in run("bisect", "--resume", status=1)
    assert "No such file" in run("bisect", "--resume", "--state", "gone.json", status=1)
