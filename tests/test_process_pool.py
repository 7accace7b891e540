import os
import signal
import subprocess
import sys

import pytest

from tritonparse.process_pool import ProcessPool

START_METHODS = ["fork", "spawn"] if sys.platform == "linux" else ["spawn"]

KILLED_WHILE_SENDING = """\
import os, signal, sys
from multiprocessing.connection import Connection
from tritonparse.process_pool import ProcessPool

def send_half(connection, message):
    os.write(connection.fileno(), len(message).to_bytes(4, "big"))
    os.kill(os.getpid(), signal.SIGKILL)

def task():
    Connection._send_bytes = send_half

if __name__ == "__main__":
    with ProcessPool(2, sys.argv[1]) as pool:
        print(type(pool.submit(task).exception()).__name__)
"""

# A spawned worker imports the script long before it can set its handlers.
INTERRUPTED_WHILE_IMPORTING = """\
import os, signal
from tritonparse.process_pool import ProcessPool

if __name__ == "__main__":
    with ProcessPool(1, "spawn") as pool:
        print(pool.submit(abs, -3).result())
else:
    os.kill(os.getpid(), signal.SIGINT)
"""


def run_script(folder, text, *arguments):
    script = folder / "script.py"
    script.write_text(text)
    result = subprocess.run([sys.executable, script, *arguments], capture_output=True, text=True, timeout=120)
    return result.returncode, result.stdout, result.stderr


@pytest.mark.parametrize("method", START_METHODS)
def test_a_worker_killed_halfway_through_a_result_breaks_the_pool(tmp_path, method):
    assert run_script(tmp_path, KILLED_WHILE_SENDING, method) == (0, "BrokenProcessPool\n", "")


def test_ctrl_c_does_not_reach_a_worker_that_is_still_importing(tmp_path):
    assert run_script(tmp_path, INTERRUPTED_WHILE_IMPORTING) == (0, "3\n", "")


def test_no_signal_stays_blocked_and_no_worker_stays_alive():
    before = signal.pthread_sigmask(signal.SIG_BLOCK, []), signal.getsignal(signal.SIGINT)
    with ProcessPool(1, "spawn") as pool:
        blocked_in_worker = pool.submit(signal.pthread_sigmask, signal.SIG_BLOCK, []).result()
        worker = pool.submit(os.getpid).result()
    assert not blocked_in_worker & {signal.SIGINT, signal.SIGTERM}
    assert (signal.pthread_sigmask(signal.SIG_BLOCK, []), signal.getsignal(signal.SIGINT)) == before
    with pytest.raises(ProcessLookupError):
        os.kill(worker, 0)
