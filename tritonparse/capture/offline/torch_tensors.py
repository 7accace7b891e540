"""Tensors that ask for "cuda" live on the CPU, and tell the program that they are on the GPU.

PyTorch's own code is told the truth, so that it takes its CPU paths. To keep `.cuda()` and `.cpu()` the
copies that they are on a GPU, memory that the program means to be on the host carries a mark.
"""

import contextlib
import functools
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

import torch

_HOST_MARK = "_tritonparse_on_host"
_CPU = torch.device("cpu")
_GPU = torch.device("cuda", 0)
_Base = torch._C.TensorBase


def called_by_program() -> bool:
    """Whether the caller of the function that asks is the program, as opposed to PyTorch or the tracer."""
    package = str(sys._getframe(2).f_globals.get("__name__")).partition(".")[0]
    return package not in ("torch", "tritonparse")


def is_gpu(device: object) -> bool:
    if isinstance(device, torch.device):
        return bool(device.type == "cuda")
    return type(device) is int or (isinstance(device, str) and device.partition(":")[0] == "cuda")


def _storage(tensor: Any) -> Any:
    with contextlib.suppress(RuntimeError, NotImplementedError), torch._C.DisableTorchFunction():
        return tensor.untyped_storage()
    return None  # sparse, or a wrapper without memory of its own


def _on_host(tensor: Any) -> bool:
    return hasattr(_storage(tensor), _HOST_MARK)


def _tensors(values: Any) -> Iterator[Any]:
    for value in values:
        if isinstance(value, torch.Tensor):
            yield value
        elif isinstance(value, (list, tuple)) and value and isinstance(value[0], torch.Tensor):
            yield from _tensors(value)


def _destination(func: Any, args: list[Any], kwargs: dict[str, Any]) -> bool | None:
    """True if the call asks for the host, False for the GPU, None for neither. Redirects it to the CPU."""
    device = kwargs.get("device")
    if func is _Base.cpu:
        return True
    if func is _Base.to and len(args) > 1:
        if isinstance(args[1], torch.Tensor):
            return _on_host(args[1])
        if isinstance(args[1], (str, int, torch.device)):
            device = args[1]
            args[1] = _CPU if is_gpu(device) else device
    if is_gpu(kwargs.get("device")):
        kwargs["device"] = _CPU
    if is_gpu(device):
        return False
    # As an object, "cpu" may be PyTorch passing on the true device of one of our GPU tensors.
    return True if device == "cpu" else None


class _Redirect(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        args, kwargs = list(args), dict(kwargs or {})
        if func is torch.device or getattr(func, "__name__", "") in ("__get__", "__set__"):
            return func(*args, **kwargs)
        if func is torch._C._nn._parse_to:  # `Module.to` must pass the device on to its tensors as it is
            return func(*[_GPU if type(arg) is int else arg for arg in args], **kwargs)
        if func is _Base.pin_memory:
            return args[0]
        if func is _Base.record_stream:
            return None
        if func is _Base.cuda:
            func, args, kwargs = _Base.to, [args[0], _GPU], {}
        kwargs.pop("pin_memory", None)
        if kwargs.get("device") is None and (default := _default_device(func)) is not None:
            kwargs["device"] = default
        inputs = list(_tensors([*args, *kwargs.values()]))
        to_host = _destination(func, args, kwargs)
        result = func(*args, **kwargs)
        if to_host is None:
            to_host = kwargs.get("device") is None and all(map(_on_host, inputs))
        elif inputs and result is inputs[0] and to_host != _on_host(result):
            result = result.clone()
        if to_host:
            _mark_new(result, inputs)
        return result


def _mark_new(result: Any, inputs: list[Any]) -> None:
    for tensor in _tensors([result]):
        storage = _storage(tensor)
        if storage is not None and not any(storage is _storage(given) for given in inputs):
            setattr(storage, _HOST_MARK, True)


def _seems_on_gpu(tensor: Any) -> bool:
    return _Base.is_cpu.__get__(tensor) and not _on_host(tensor)


def _device(tensor: Any) -> Any:
    return _GPU if called_by_program() and _seems_on_gpu(tensor) else _Base.device.__get__(tensor)


def _is_cuda(tensor: Any) -> Any:
    return (called_by_program() and _seems_on_gpu(tensor)) or _Base.is_cuda.__get__(tensor)


def _get_device(tensor: Any) -> Any:
    return 0 if called_by_program() and _seems_on_gpu(tensor) else _Base.get_device(tensor)


def _redirected(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        with _Redirect():
            return function(*args, **kwargs)

    return wrapper


def _default_device(func: Any) -> Any:
    """`torch.set_default_device` is a mode below ours, which would add its device after we have looked."""
    from torch.utils import _device

    return _device.CURRENT_DEVICE if func in _device._device_constructors() else None


def install() -> None:
    torch.Tensor.device = property(_device)
    torch.Tensor.is_cuda = property(_is_cuda)
    torch.Tensor.get_device = _get_device
    # A mode belongs to one thread, and is switched off while it handles a call such as `backward`.
    thread: Any = threading.Thread
    thread._bootstrap_inner = _redirected(thread._bootstrap_inner)
    torch.autograd._engine_run_backward = _redirected(torch.autograd._engine_run_backward)
    _Redirect().__enter__()
