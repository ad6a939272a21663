"""Uses the Python loader of the tests' lookup model with arrays on the GPU."""

import ctypes
from ctypes import byref, c_size_t, c_uint64, c_void_p
from typing import Any

import model as generated
import numpy as np
import pytest
from numpy.typing import NDArray

cuda = ctypes.CDLL("libcuda.so.1")
context, stream = c_void_p(), c_void_p()
assert not cuda.cuInit(0)
assert not cuda.cuDevicePrimaryCtxRetain(byref(context), 0)
assert not cuda.cuCtxPushCurrent_v2(context)
assert not cuda.cuStreamCreate(byref(stream), 1)
blocks: list[c_uint64] = []


class OnGPU:
    """A copy of an array in device memory. The keywords replace items of its interface."""

    def __init__(self, array: NDArray[Any], **changes: Any) -> None:
        self.like, self.address = array, c_uint64()
        assert not cuda.cuMemAlloc_v2(byref(self.address), c_size_t(array.nbytes))
        assert not cuda.cuMemcpyHtoDAsync_v2(self.address, c_void_p(array.ctypes.data), c_size_t(array.nbytes), None)
        blocks.append(self.address)
        interface = {
            "version": 3,
            "shape": array.shape,
            "typestr": array.dtype.str,
            "data": (self.address.value, False),
        }
        self.__cuda_array_interface__ = interface | changes

    def numpy(self) -> NDArray[Any]:
        array = np.empty_like(self.like)
        assert not cuda.cuMemcpyDtoHAsync_v2(c_void_p(array.ctypes.data), self.address, c_size_t(array.nbytes), None)
        return array


x, ids = np.linspace(-1, 1, 24, dtype=np.float32).reshape(3, 8), np.array([4, 0, 10])
for given, current in [(None, 1), (0, 1), (stream.value, stream.value)]:
    with generated.Model(stream=given) as model:
        want = model(x, ids)
        inputs = {"x": OnGPU(x, strides=(32, 4), stream=current), "ids": OnGPU(ids)}
        assert model.output_shapes(inputs) == {"y0": (3, 8), "y1": (3, 8)}
        for _ in range(4):
            y = OnGPU(np.zeros_like(x))
            got = model.run(inputs, out={"y1": y})
            assert got["y1"] is y
            assert np.array_equal(y.numpy(), want["y1"])
            assert np.array_equal(got["y0"], want["y0"])
        assert np.array_equal(model(x, OnGPU(ids))["y1"], want["y1"])


def check_refusals(model: Any) -> None:
    for changed, out, words in [
        ({"x": OnGPU(x.astype(np.float64))}, {}, r"'x' must be f32\[batch,8\], not float64"),
        ({"x": OnGPU(x, strides=(4, 12))}, {}, "with strides"),
        ({"x": OnGPU(x, stream=stream.value)}, {}, "give that stream to Model"),
        ({"ids": OnGPU(ids + 1)}, {}, "out of range"),
        ({}, {"z": OnGPU(x)}, "there is no output 'z'"),
        ({}, {"y0": x}, "must be writable, and have __cuda_array_interface__"),
        ({}, {"y0": OnGPU(x, data=(256, True))}, "must be writable"),
        ({}, {"y0": OnGPU(x[:2])}, r"output 'y0' .* these inputs make it \[3, 8\]"),
        ({}, {"y0": OnGPU(x.astype(np.float16))}, "output 'y0' must be f32"),
    ]:
        with pytest.raises(generated.InputError, match=words):
            model.run({"x": x, "ids": ids} | changed, out=out)
        assert np.array_equal(model(x, ids)["y0"], want["y0"])


with generated.Model() as model:
    check_refusals(model)
with pytest.raises(generated.Error, match="there is no GPU number 3"):
    generated.Model(device=3)

assert not any(cuda.cuMemFree_v2(block) for block in blocks)
assert not cuda.cuStreamDestroy_v2(stream)
assert not cuda.cuCtxPopCurrent_v2(byref(context))
assert not cuda.cuDevicePrimaryCtxRelease_v2(0)
