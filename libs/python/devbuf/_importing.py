"""Taking another library's tensor by DLPack."""

from typing import Any

from . import _dtypes, _native
from ._device import Device, DeviceLike, as_device
from ._errors import ExistsError, InvalidError, UnsupportedError
from ._exporting import CPU, CUDA, CUDA_HOST, CUDA_MANAGED, LEGACY_STREAM, OPENCL
from ._queue import Queue
from ._tensor import Tensor

_BACKENDS = {CPU: "cpu", CUDA_HOST: "cpu", CUDA: "cuda", CUDA_MANAGED: "cuda", OPENCL: "opencl"}


def _spec_of(source: Any) -> str:
    if not hasattr(source, "__dlpack_device__"):
        raise TypeError(f"expected an array or a tensor, not {type(source).__name__}")
    device_type, index = source.__dlpack_device__()
    if device_type not in _BACKENDS:
        raise UnsupportedError(f"devbuf has no backend for DLPack's device type {int(device_type)}")
    return "cpu" if _BACKENDS[device_type] == "cpu" else f"{_BACKENDS[device_type]}:{index}"


def _take(source: Any, device: Device, stream: int | None) -> Tensor:
    try:
        capsule = source.__dlpack__(stream=stream, max_version=(1, 3))
    except TypeError:  # a producer from before DLPack 1.0
        capsule = source.__dlpack__(stream=stream)
    tensor = Tensor(device, "U8", ())
    dlpack, tensor.shape, tensor._strides, tensor._first_element = _native.dlpack_import(tensor, device, capsule)
    if dlpack == _dtypes.F4_PAIRS and tensor.shape and tensor.is_contiguous:
        tensor.dtype, tensor.shape, tensor._strides = "F4", (*tensor.shape[:-1], 2 * tensor.shape[-1]), None
    else:
        tensor.dtype = _dtypes.from_dlpack(dlpack)
    return tensor


def from_dlpack(source: Any, device: DeviceLike | None = None, *, queue: Queue | None = None) -> Tensor:
    """Makes a tensor on the memory of a NumPy array, a PyTorch tensor or the like, and keeps that alive.

    `device` defaults to the source's own. Host memory that is given to a GPU's device becomes a host buffer of it.
    For a CUDA source, the producer's kernels are ordered before `queue`; without one, this waits for them.
    """
    spec = _spec_of(source)
    target = as_device(device if device is not None else queue.device if queue is not None else spec)
    if isinstance(source, Tensor) and (device is None or source.device is target):
        same = source._empty_like(source.device)
        source._make_view(same, 0, source.nbytes)
        return same
    if spec.startswith("opencl") and not isinstance(source, Tensor):
        raise UnsupportedError("an OpenCL tensor belongs to its producer's context, which DLPack does not give")
    if not spec.startswith("cuda"):
        try:
            return _take(source, target, None)
        except ExistsError:
            if device is not None:
                raise
            # A device can register read-only memory only once, and each open makes a separate device.
            return _take(source, Device(spec), None)

    if target.info.dlpack_device_type != CUDA:
        raise InvalidError(f"the tensor is on {spec}, not on {target.spec}")
    if queue is not None:
        tensor = _take(source, target, queue.native_stream() or LEGACY_STREAM)
        tensor._note(queue.mark())
    else:
        tensor = _take(source, target, LEGACY_STREAM)
        target._legacy_queue().finish()
    return tensor


def from_weight(source: Any) -> Tensor:
    """Also takes a parameter that needs gradients, which PyTorch does not export."""
    return from_dlpack(source.detach() if hasattr(source, "detach") else source)


def host_tensor(source: Any) -> Tensor:
    """The extension calls this for host data that lacks the buffer protocol, such as a PyTorch tensor."""
    if _spec_of(source) != "cpu":
        raise TypeError("expected host memory; for a tensor on a GPU, copy from or to devbuf.from_dlpack(tensor)")
    return from_dlpack(source)
