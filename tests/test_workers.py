import io
import os
import sys
import time

import pytest

from tritonparse.errors import WorkerError
from tritonparse.workers import Workers


def test_results_come_in_order():
    with Workers(3) as workers:
        assert list(workers.map(abs, range(0, -50, -1), "")) == list(range(50))


def test_a_dead_worker_is_one_clear_error():
    from concurrent.futures import ProcessPoolExecutor

    with ProcessPoolExecutor(1) as pool, pytest.raises(WorkerError, match="a worker process died"):
        list(Workers(executor=pool).map(os._exit, [1, 1], ""))


@pytest.mark.parametrize("terminal", [True, False])
def test_long_work_shows_a_bar_only_on_a_terminal(monkeypatch, terminal):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", stream)
    list(Workers(1, progress=True).map(time.sleep, [0.6, 0], "Rendering"))
    assert ("Rendering" in stream.getvalue()) == terminal
