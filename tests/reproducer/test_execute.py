import json

import pytest
from click.testing import CliRunner

from tests.ai.fakes import KEY, Server, answer, failure, isolate
from tests.reproducer.support import events, write_trace
from tritonparse.cli.reproduce import command
from tritonparse.errors import TritonParseError

BROKEN = "print('scale\\x1b[2J')\nraise ValueError('no such stride')\n"


@pytest.fixture
def server(monkeypatch, tmp_path):
    isolate(monkeypatch, tmp_path / "bin")
    with Server() as running:
        running.point_all_providers_here(monkeypatch)
        monkeypatch.setenv("TRITONPARSE_AI_PROVIDER", "openai")
        monkeypatch.setenv("TRITONPARSE_AI_MODEL", "small")
        yield running


@pytest.fixture
def reproduce(server, tmp_path):
    """A template without placeholders makes the script exactly its text."""

    def run(script, *options, replies=(), trace=None):
        server.replies = [answer("openai", reply) if isinstance(reply, str) else reply for reply in replies]
        (template := tmp_path / "own.py").write_text(script)
        arguments = [
            write_trace(tmp_path, trace or events()),
            "-o",
            tmp_path / "out",
            "--template",
            template,
            *options,
        ]
        result = CliRunner().invoke(command, list(map(str, arguments)))
        return result, [path.read_text() for path in sorted(tmp_path.glob("out/*/*.py"))]

    return run


def fenced(code):
    return f"Try this.\n```python\n{code}\n```"


@pytest.mark.parametrize(
    ("script", "status", "told"),
    [
        ("print('Launched.')", 0, "  Launched.\nThe reproducer passed in"),
        (BROKEN, 1, "  ValueError: no such stride\nThe reproducer failed with status 1."),
        ("raise RuntimeError('0 active drivers ([])')", 1, "it found no GPU"),
        ("import os; os.kill(os.getpid(), 9)", 1, "was ended by signal 9"),
    ],
)
def test_the_outcome_is_told_and_nothing_is_sent(reproduce, server, script, status, told):
    result, _ = reproduce(script, "--execute")
    assert (result.exit_code, server.requests) == (status, [])
    assert told in result.output and "\x1b" not in result.output


def test_a_script_that_hangs_is_stopped(reproduce):
    result, _ = reproduce("import time; time.sleep(99)", "--execute", "--timeout", 1)
    assert result.exit_code == 1 and "stopped at the time limit" in result.output


def test_nothing_runs_without_execute(reproduce):
    result, _ = reproduce(BROKEN)
    assert result.exit_code == 0 and "no such stride" not in result.output


def test_a_script_that_passes_is_not_sent(reproduce, server):
    assert (reproduce("pass", "--ai")[0].exit_code, server.requests) == (0, [])


def test_a_script_that_finds_no_gpu_is_not_sent(reproduce, server):
    result, _ = reproduce("raise SystemExit('This script needs a GPU, and PyTorch finds none.')", "--ai")
    assert (result.exit_code, server.requests) == (1, [])
    assert "nothing was sent" in result.output


def test_repairs_go_on_from_the_latest_failure_and_the_original_stays(reproduce, server):
    good = "import os\nprint('scale', os.environ.get('OPENAI_API_KEY'))"
    result, scripts = reproduce(BROKEN, "--ai", replies=["Hm.", fenced("1 / 0"), fenced(good)])
    assert result.exit_code == 0 and "Model-written reproducer: " in result.output
    assert "scale None" in result.output and KEY not in result.output and "Warning" not in result.output
    assert scripts[0] == BROKEN and len(scripts) == 3
    assert all(script.startswith("# Model-written") for script in scripts[1:]) and good in scripts[2]
    first, second, third = (json.loads(r["text"])["messages"][-1]["content"] for r in server.requests)
    assert BROKEN in first and "ValueError: no such stride" in first and "no fenced python block" in second
    assert "ZeroDivisionError" in third and "stride" not in third


def test_a_credential_that_the_trace_reveals_is_not_sent(reproduce, server):
    secret = "q8Zt41LmWx7Rc2Vb"
    compilation, launch = events()
    launch["stack"] = [
        {"filename": "/p/train.py", "name": "main", "line": 3, "loc": f'run(api_token="{secret}")'}
    ]
    reproduce(f"raise ValueError('{secret}')", "--ai", replies=[fenced("pass")], trace=[compilation, launch])
    (request,) = server.requests
    assert "ValueError" in request["text"] and secret not in request["text"]


def test_retries_are_counted(reproduce, server):
    result, _ = reproduce(BROKEN, "--execute", "--ai", "--retries", 2, replies=[fenced("1 / 0")])
    assert (result.exit_code, len(server.requests)) == (1, 2) and "No repair passed" in result.output


def test_a_repair_that_drops_the_kernel_is_pointed_out(reproduce):
    assert "no longer mentions scale" in reproduce(BROKEN, "--ai", replies=[fenced("pass")])[0].output


def test_a_fault_of_the_provider_is_one_message_and_the_script_stays(reproduce):
    result, scripts = reproduce(BROKEN, "--ai", replies=[failure(401)])
    assert isinstance(result.exception, TritonParseError) and scripts == [BROKEN]


@pytest.mark.parametrize("options", [["--retries", 2], ["--ai-model", "x"], ["--timeout", 5]])
def test_options_that_would_do_nothing_are_refused(reproduce, options):
    assert reproduce(BROKEN, *options)[0].exit_code == 2
