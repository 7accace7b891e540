"""compiled_model.py FOLDER OPTION...: torch.compile with real Triton and Inductor, but the GPU stubbed.

Prints the launches that reached the stubs, which are what a trace must hold.
"""

import concurrent.futures
import contextlib
import json
import sys
from collections import Counter

import torch
import triton
from torch._dynamo.device_interface import CpuInterface
from torch._inductor import config
from torch._inductor.async_compile import AsyncCompile
from torch._inductor.compile_worker.subproc_pool import SubprocException
from torch._inductor.runtime import hints, static_triton_launcher, triton_helpers, triton_heuristics
from torch._inductor.runtime.benchmarking import benchmarker

from tritonparse import structured_logging
from tritonparse.capture.offline.driver import OfflineDriver
from tritonparse.capture.offline.targets import parse_target

folder, *options = sys.argv[1:]
launched = Counter()


class Driver(OfflineDriver):
    def __init__(self):
        super().__init__(parse_target("cuda:90"), interprets=False)
        self.offline_target = None  # so that the tracer believes the timings

    def launcher_cls(self, src, metadata):
        return Launcher(metadata.name)


class Launcher:
    def __init__(self, name):
        self.name = name

    def __call__(self, *args):
        launched[self.name] += 1


class StaticLauncher:
    names = ()

    @classmethod
    def _load_kernel(cls, path, name, shared, device):
        cls.names += (name,)
        return (1, len(cls.names) - 1, 24, 8)[torch.__version__ < "2.13" :]

    @classmethod
    def _launch_kernel(cls, function, *args):
        launched[cls.names[function]] += 1

    @staticmethod
    def _unload_kernel(module):
        pass


def fast_launcher(function, *_):
    return lambda *args: StaticLauncher._launch_kernel(function)


def benchmark(fn, **_):
    for _ in range(4):
        fn()
    return 1 / launched.total()  # the last candidate wins


def pretend_gpu():
    triton.runtime.driver.set_active(Driver())
    config.cpu_backend = "triton"
    config.worker_start_method = "fork"  # carries these stubs into the workers
    config.compile_threads = 2 if "workers" in options else 1
    config.use_static_triton_launcher = "ordinary" not in options
    config.max_autotune_pointwise = True
    gpu = hints.DeviceProperties("cuda", 0, 132, 90, 9, 65536, 2048, 1024, 32)
    hints.DeviceProperties.create = lambda device: gpu
    triton_helpers.set_driver_to_gpu = triton_helpers.set_driver_to_cpu = lambda: None
    triton_heuristics.CachingAutotuner.get_device_interface = lambda self: Interface
    static_triton_launcher.StaticallyLaunchedCudaKernel.C_impl = StaticLauncher
    torch._C._FastCudaLauncher = fast_launcher
    benchmarker.benchmark = benchmark


class Interface(CpuInterface):
    exchange_device = maybe_exchange_device = staticmethod(lambda device: 0)
    get_raw_stream = staticmethod(lambda device: 0)


def model(x):
    gate = torch.sigmoid(x)
    total = gate.sum(dim=0)
    return total, x.t().contiguous().flatten() * 3


def left(x):
    return x + 1


def right(x):
    return x + 1


def fail_in_worker():
    """A forked pool passes exceptions on as they are. The default one wraps them, as is done here."""
    failed = concurrent.futures.Future()
    failed.set_exception(SubprocException("Traceback: no such operation"))
    AsyncCompile.process_pool().submit = lambda *args: failed
    AsyncCompile().triton("triton_broken", "def triton_broken(): ...").result()


pretend_gpu()
if "late" not in options:
    structured_logging.init(folder, enable_trace_launch=True)
if "workers" in options:
    AsyncCompile.wait_pool_ready()
compiled = torch.compile(model)
for step in range(4):
    if "late" in options and step == 2:
        launched.clear()
        structured_logging.init(folder, enable_trace_launch=True)
    compiled(torch.zeros(64, 96))
if "resized" in options:
    compiled(torch.zeros(80, 96))
if "twins" in options:
    for twin in [torch.compile(left), torch.compile(right)] * 3:
        twin(torch.zeros(64, 96))
if "workers" in options:
    with contextlib.suppress(SubprocException):
        fail_in_worker()
print(json.dumps(launched))
