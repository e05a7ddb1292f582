"""The habits of particular libraries. The extension calls these for operands that it cannot read.

Nothing here imports a library: an object can only be of a type whose module is loaded.
"""

import sys
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from ._einfuse import Deferred, Tensor, import_dlpack

#: Subclasses of `ndarray` that compute as their elements do.
_PLAIN_ARRAYS = (np.ndarray, np.memmap)
_SEQUENCES = (list, tuple, range)
_NUMBERS = (int, float, complex)
_MAX_RANK = 64


def is_a(obj: object, module: str, name: str) -> bool:
    return isinstance(obj, getattr(sys.modules.get(module), name, ()))


def _refuse(obj: object, lost: str, remedy: str = "np.asarray(x)") -> TypeError:
    name = type(obj).__name__
    return TypeError(f"this {name} has {lost}, which einfuse would drop: pass {remedy}")


def _has_buffer(obj: Any) -> bool:
    try:
        memoryview(obj)
    except TypeError:
        return False
    return True


def is_array_like(obj: object) -> bool:
    protocols = ("__array__", "__array_interface__", "__dlpack__")
    known = isinstance(obj, _SEQUENCES + _NUMBERS)
    return known or any(hasattr(obj, name) for name in protocols) or _has_buffer(obj)


def adopt(obj: Any, written: bool) -> np.ndarray | Tensor:
    """The elements of `obj`, without a copy if it has memory of its own."""
    if is_a(obj, "torch", "Tensor"):
        return _adopt_torch(obj, written)
    if isinstance(obj, np.ndarray):
        return _adopt_subclass(obj)
    if is_a(obj, "cupy", "ndarray"):
        return _adopt_cupy(obj)
    if not is_array_like(obj):
        raise TypeError(f"expected an array or a number, not {type(obj).__name__}")
    if hasattr(obj, "__dlpack__"):
        # JAX's arrays are immutable, but do not say so in their capsules.
        return import_dlpack(obj, not is_a(obj, "jax", "Array"))
    if _has_buffer(obj):
        return np.asarray(memoryview(obj))
    if written:
        raise TypeError(f"cannot write into a {type(obj).__name__}")
    if is_a(obj, "pandas", "Series"):
        if not isinstance(obj.dtype, np.dtype):
            raise _refuse(obj, f"the dtype {obj.dtype}", "x.to_numpy(dtype, na_value=...)")
    elif is_a(obj, "pandas", "DataFrame"):
        raise _refuse(obj, "row and column labels", "its columns, or x.to_numpy()")
    elif hasattr(obj, "__array_ufunc__") or hasattr(obj, "__array_function__"):
        raise _refuse(obj, "arithmetic of its own")
    elif isinstance(obj, _SEQUENCES):
        check_items(obj)
    return np.asarray(obj)


def unlabelled(obj: Any) -> Any:
    """`obj` for a function that moves its elements, which a Series' index would not follow."""
    return adopt(obj, False) if is_a(obj, "pandas", "Series") else obj


def check_items(items: Any, depth: int = 1) -> None:
    """Refuses an item whose meaning `np.asarray` would drop."""
    if depth > _MAX_RANK:
        raise ValueError(f"a list is nested more than {_MAX_RANK} deep")
    if set(map(type, items)) <= {bool, *_NUMBERS}:
        return
    for item in items:
        if isinstance(item, _SEQUENCES):
            check_items(item, depth + 1)
        elif not isinstance(item, np.generic) and type(item) is not Deferred:
            adopt(item, False)


def _adopt_subclass(array: np.ndarray) -> np.ndarray:
    if type(array) in _PLAIN_ARRAYS:
        return np.asarray(array)
    if is_a(array, "numpy.ma", "MaskedArray"):
        raise _refuse(array, "a mask", "x.filled(value)")
    if isinstance(array, np.matrix):
        raise _refuse(array, "its own meaning of * and **")
    raise _refuse(array, "attributes or arithmetic of its own")


def _adopt_torch(tensor: Any, written: bool) -> Tensor:
    torch = sys.modules["torch"]
    if type(tensor) not in (torch.Tensor, torch.nn.Parameter):
        raise _refuse(tensor, "behaviour of its own", "a plain torch.Tensor")
    if tensor.requires_grad and torch.is_grad_enabled():
        raise _refuse(tensor, "requires_grad=True", "x.detach(), or work under torch.no_grad()")
    if torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None:
        raise _refuse(tensor, "a forward-mode tangent", "x.detach()")
    if not (tensor.is_cpu or tensor.is_cuda):
        raise ValueError(f"an operand is on device {tensor.device}, not the CPU or CUDA")
    if tensor.layout is not torch.strided:
        raise _refuse(tensor, f"the layout {tensor.layout}", "x.to_dense()")
    # DLPack has no place for these two bits.
    if lazy := tensor.is_conj() or tensor.is_neg():
        if written:
            raise ValueError("cannot write into a torch tensor whose conj or neg bit is set")
        tensor = tensor.resolve_conj().resolve_neg()
    return import_dlpack(torch.to_dlpack(tensor) if tensor.is_cuda else tensor, not lazy)


def _adopt_cupy(array: Any) -> Tensor:
    # CuPy's capsule would round such strides down.
    axes = zip(array.shape, array.strides, strict=True)
    if any(stride % array.itemsize for extent, stride in axes if extent > 1):
        raise ValueError(f"DLPack cannot describe the strides {array.strides} of a CuPy array")
    return import_dlpack(array.__dlpack__(stream=-1), True)


def current_stream(obj: Any, ordinal: int) -> int:
    """The handle of the stream on which the library of `obj` would now use it."""
    if is_a(obj, "torch", "Tensor"):
        return int(sys.modules["torch"].cuda.current_stream(ordinal).cuda_stream)
    if is_a(obj, "cupy", "ndarray"):
        return int(sys.modules["cupy"].cuda.get_current_stream(ordinal).ptr)
    return 0


def allocator(ordinal: int, operands: tuple[Any, ...]) -> Callable[..., tuple[Any, int]] | None:
    """Makes results on a GPU from the pool of the first array's library, if that is known.

    It takes a dtype's name, a shape and dense strides in elements, and gives an array and its
    address. That library's rules for streams and graph capture then hold for the result.
    """
    first = next(x for x in operands if hasattr(x, "__dlpack__") and not isinstance(x, np.generic))
    if is_a(first, "torch", "Tensor"):
        return partial(_empty_torch, first)
    return partial(_empty_cupy, ordinal) if is_a(first, "cupy", "ndarray") else None


def _empty_torch(like: Any, dtype: str, shape: list[int], strides: list[int]) -> tuple[Any, int]:
    tensor = like.new_empty_strided(shape, strides, dtype=getattr(sys.modules["torch"], dtype))
    return tensor, tensor.data_ptr()


def _empty_cupy(ordinal: int, dtype: str, shape: list[int], strides: list[int]) -> tuple[Any, int]:
    cupy, axes = sys.modules["cupy"], range(len(shape))
    order = sorted(axes, key=strides.__getitem__, reverse=True)
    with cupy.cuda.Device(ordinal):
        array = cupy.empty([shape[axis] for axis in order], dtype)
    return array.transpose([order.index(axis) for axis in axes]), array.data.ptr


def device_name(device: Any) -> str:
    """Our name for a device, which may be PyTorch's or CuPy's object."""
    return f"cuda:{device.id}" if is_a(device, "cupy.cuda", "Device") else str(device)


def mark_written(obj: Any) -> None:
    """Tells autograd of a write, so that it refuses to use a value that it saved before."""
    if is_a(obj, "torch", "Tensor"):
        sys.modules["torch"].autograd.graph.increment_version(obj)


def has_dask(objects: Iterable[Any]) -> bool:
    return any(is_a(obj, "dask.array", "Array") for obj in objects)


def stand_in(obj: Any) -> Any:
    """`obj`, or for a Dask array, a NumPy array with its dtype and shape and no memory."""
    return np.broadcast_to(np.empty((), obj.dtype), obj.shape) if has_dask([obj]) else obj


def check_indexes(operands: Iterable[Any]) -> list[Any]:
    """The Series among `operands`, which must have one index."""
    series = [obj for obj in operands if is_a(obj, "pandas", "Series")]
    if not all(other.index.equals(series[0].index) for other in series[1:]):
        raise ValueError("the Series have different indexes: align them first")
    return series


def result_converter(*operands: Any) -> Callable[[Tensor], Any] | None:
    """From a new tensor to the kind of the first operand that is not NumPy's, if there is one."""
    series = check_indexes(operands)
    for obj in operands:
        if is_a(obj, "torch", "Tensor"):
            return lambda result: sys.modules["torch"].from_dlpack(result)
        if series and obj is series[0]:
            return lambda result: _like_series(result.numpy(), series[0])
        if hasattr(obj, "__dlpack__") and not isinstance(obj, np.ndarray):
            return lambda result: result
    return None


def _like_series(result: np.ndarray, series: Any) -> Any:
    if result.shape != series.shape:
        return result[()]
    return sys.modules["pandas"].Series(result, index=series.index, copy=False)


def dtype_name(dtype: object) -> str:
    """NumPy's name for a dtype that NumPy does not understand, such as PyTorch's."""
    return str(dtype).removeprefix("torch.")
