"""Compiling for a GPU that isn't there: a stand-in driver for Triton, and a stand-in device for PyTorch."""

from tritonparse.capture.imports import when_imported
from tritonparse.capture.offline.driver import OfflineDriver
from tritonparse.capture.offline.targets import parse_target

__all__ = ["OfflineDriver", "activate", "parse_target"]


def activate(target: str, interpret: bool = False) -> OfflineDriver:
    """Make this process compile its kernels for `target`, such as "cuda:90" or "hip:gfx942".

    Launches are skipped, or computed by Triton's interpreter if `interpret` is set. Tensors that ask for
    "cuda" live on the CPU. There is no way back, and a process keeps one target: Triton remembers it.
    """
    driver = OfflineDriver(parse_target(target), interpret)
    when_imported("torch", lambda _: _stand_in_for_cuda(driver))
    when_imported("triton", lambda _: driver.install())
    return driver


def _stand_in_for_cuda(driver: OfflineDriver) -> None:
    from tritonparse.capture.offline import torch_cuda, torch_tensors

    torch_tensors.install()
    torch_cuda.install(driver.chip)
