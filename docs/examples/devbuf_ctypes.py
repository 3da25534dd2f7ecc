"""Enough of devbuf, through ctypes, to load a model and hand its tensors over by DLPack.

libdevbuf.so.0 and libdevbuf-weights.so.0 must be installed, or in the folders of LD_LIBRARY_PATH.
"""

import ctypes
import os
import weakref
from contextlib import ExitStack
from ctypes import POINTER, byref, c_char_p, c_int32, c_int64, c_size_t, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p

core = ctypes.CDLL("libdevbuf.so.0")
weights = ctypes.CDLL("libdevbuf-weights.so.0")
core.devbuf_last_error.restype = c_char_p
weights.devbuf_weights_tensor_count.restype = c_size_t

# A consumer renames the capsule when it takes the tensor, and from then on calls the deleter itself.
CAPSULE_NAME = b"dltensor_versioned"
new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, c_char_p, c_void_p)(("PyCapsule_New", ctypes.pythonapi))
capsule_has_name = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, c_char_p)(("PyCapsule_IsValid", ctypes.pythonapi))


class DLPackType(ctypes.Structure):
    _fields_ = [("code", c_uint8), ("bits", c_uint8), ("lanes", c_uint16)]


class TensorInfo(ctypes.Structure):
    _fields_ = [
        ("struct_size", c_size_t),
        ("name", c_char_p),
        ("dtype", c_char_p),
        ("shape", POINTER(c_int64)),
        ("rank", c_uint32),
        ("ggml_type", c_int32),
        ("dlpack_type", DLPackType),
    ]


class TensorLayout(ctypes.Structure):
    _fields_ = [
        ("struct_size", c_size_t),
        ("type", DLPackType),
        ("rank", c_uint32),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("offset", c_uint64),
        ("flags", c_uint32),
    ]


def check(status: int) -> None:
    if status != 0:
        raise RuntimeError(core.devbuf_last_error().decode(errors="replace"))


def delete_unless_taken(capsule: object, managed: c_void_p) -> None:
    if capsule_has_name(capsule, CAPSULE_NAME):
        core.devbuf_dlpack_delete(managed)


class Tensor:
    """Owns a buffer. Give it to torch.from_dlpack or numpy.from_dlpack; what they return holds the memory too."""

    def __init__(self, buffer: c_void_p, info: TensorInfo) -> None:
        self.buffer = buffer
        shape = (c_int64 * info.rank)(*info.shape[: info.rank])
        self.layout = TensorLayout(ctypes.sizeof(TensorLayout), info.dlpack_type, info.rank, shape)
        weakref.finalize(self, core.devbuf_buffer_release, buffer)

    def export(self) -> c_void_p:
        managed = c_void_p()
        check(core.devbuf_dlpack_export(self.buffer, byref(self.layout), byref(managed)))
        return managed

    def __dlpack_device__(self) -> tuple[int, int]:
        managed = self.export()
        device_type, device_id = (c_int32 * 2).from_address((managed.value or 0) + 40)  # dl_tensor.device
        core.devbuf_dlpack_delete(managed)
        return device_type, device_id

    def __dlpack__(
        self,
        *,
        stream: object = None,  # loading has finished, so there is nothing to order
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        if max_version is None or max_version[0] < 1 or copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("devbuf exports DLPack 1.x tensors, in place")
        managed = self.export()
        capsule = new_capsule(managed, CAPSULE_NAME, None)
        # In place of a capsule destructor, which cannot safely be Python code: it may run during an exception.
        weakref.finalize(self, delete_unless_taken, capsule, managed)
        return capsule


def open_device(spec: str) -> c_void_p:
    """The caller releases it with core.devbuf_device_release."""
    env, device = c_void_p(), c_void_p()
    check(core.devbuf_env_create(None, byref(env)))
    try:
        check(core.devbuf_env_load_plugins(env, None))
        check(core.devbuf_device_open(env, spec.encode(), byref(device)))
    finally:
        core.devbuf_env_release(env)
    return device


def load(path: str | os.PathLike[str], spec: str = "cpu") -> dict[str, Tensor]:
    """Loads every tensor of a model's file or folder onto a device."""
    with ExitStack() as cleanup:
        model = c_void_p()
        check(weights.devbuf_weights_open(os.fsencode(path), byref(model)))
        cleanup.callback(weights.devbuf_weights_release, model)
        device = open_device(spec)
        cleanup.callback(core.devbuf_device_release, device)

        buffers = (c_void_p * weights.devbuf_weights_tensor_count(model))()
        check(weights.devbuf_weights_load(model, device, None, c_size_t(len(buffers)), None, buffers))
        tensors = {}
        for index, buffer in enumerate(buffers):
            info = TensorInfo(ctypes.sizeof(TensorInfo))  # the first fields only, which struct_size allows
            check(weights.devbuf_weights_get_tensor(model, c_size_t(index), byref(info)))
            tensors[info.name.decode()] = Tensor(c_void_p(buffer), info)
    return tensors
