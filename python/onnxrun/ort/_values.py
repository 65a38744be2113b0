"""OrtValue, and the devices that one can be on."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

import onnxrun
from onnxrun._dlpack import device_pair
from onnxrun._types import element_dtype, type_of
from onnxrun.ort import _errors
from onnxrun.ort._enums import OrtAllocatorType, OrtMemType
from onnxrun.ort._metadata import tensor_type

# A dtype, or the number that ONNX gives it.
ElementType: TypeAlias = DTypeLike | int

# A model of one Identity, from x to y, that declares no types.
IDENTITY = (
    b"\x08\x08B\x02\x10\x12:\x1c\n\x10\n\x01x\x12\x01y\x22\x08IdentityZ\x03\n\x01xb\x03\n\x01y"
)


def get_ort_device_type(device_type: str) -> int:
    match device_type.lower():
        case "cpu":
            return OrtDevice.cpu()
        case "cuda" | "gpu":
            return OrtDevice.cuda()
    raise RuntimeError(f'onnxrun has no device "{device_type}"; choose from cpu, cuda')


def device_name(device_type: str, device_id: int) -> str:
    return "cpu" if get_ort_device_type(device_type) == OrtDevice.cpu() else f"cuda:{device_id}"


class OrtDevice:
    def __init__(self, device_type: int, memory_type: int, device_id: int) -> None:
        self._type, self._id = device_type, device_id

    @classmethod
    def make(cls, ort_device_name: str, device_id: int, vendor_id: int = -1) -> Self:
        return cls(get_ort_device_type(ort_device_name), cls.default_memory(), device_id)

    def device_type(self) -> int:
        return self._type

    def device_id(self) -> int:
        return self._id

    @staticmethod
    def cpu() -> int:
        return 0

    @staticmethod
    def cuda() -> int:
        return 1

    @staticmethod
    def default_memory() -> int:
        return 0


@dataclass(frozen=True)
class OrtMemoryInfo:
    name: str
    allocator_type: OrtAllocatorType
    device_id: int
    mem_type: OrtMemType


def buffer_dtype(element_type: ElementType) -> np.dtype[Any]:
    dtype = element_dtype(element_type if isinstance(element_type, int) else type_of(element_type))
    if dtype.name.lstrip("u").startswith(("int2", "int4", "float4", "float6")):
        # ONNX Runtime packs them, and onnxrun gives each a byte.
        raise _errors.NotImplemented.saying(f"an OrtValue cannot hold packed {dtype} elements")
    return dtype


def move(value: Any, device: str) -> Any:
    """Elements are an array on the host, and a Tensor elsewhere. Containers stay on the host."""
    if isinstance(value, onnxrun.Tensor) and device == "cpu":
        return value.numpy()
    if not isinstance(value, onnxrun.Tensor | np.ndarray) or value.device == device:
        return value
    try:
        return onnxrun.Tensor(value).to(device)
    except onnxrun.DeviceError as error:
        raise RuntimeError(f"cannot allocate memory on {device}: {error}") from None


@functools.cache
def copier(device: str) -> onnxrun.Model:
    """A run is the library's one way to write into memory that a GPU already has."""
    return onnxrun.Model(IDENTITY, device=device)


def type_of_value(value: Any) -> str:
    if isinstance(value, list):
        return f"seq({type_of_value(value[0]) if value else tensor_type(None)})"
    if isinstance(value, dict):
        has_text = any(isinstance(key, str) for key in value)
        return f"map({'string' if has_text else 'int64'},tensor(float))"
    return tensor_type(value.dtype)


class OrtValue:
    """A tensor on the host or a GPU, or a container that a run gave. The class methods make one."""

    def __init__(self, value: Any) -> None:
        self._value = value

    @classmethod
    def ortvalue_from_numpy(
        cls,
        numpy_obj: NDArray[Any],
        /,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> Self:
        """On the host, it shares the memory of a contiguous array."""
        return cls(move(np.asarray(numpy_obj, order="C"), device_name(device_type, device_id)))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(
        cls, data: NDArray[Any], /, onnx_element_type: int
    ) -> Self:
        """Takes the array's bits as elements of that type."""
        return cls.ortvalue_from_numpy(data.view(buffer_dtype(onnx_element_type)))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: ElementType,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> Self:
        return cls.ortvalue_from_numpy(
            np.zeros(shape, buffer_dtype(element_type)), device_type, device_id
        )

    @classmethod
    def from_dlpack(cls, data: Any, /) -> Self:
        """From any producer, or from a capsule that one has made."""
        if not hasattr(data, "__dlpack__"):
            # The device only chooses a stream, for which it is too late.
            capsule, host = data, device_pair("cpu")
            data = SimpleNamespace(__dlpack__=lambda **_: capsule, __dlpack_device__=lambda: host)
        tensor = onnxrun.Tensor(data)
        return cls(move(tensor, tensor.device))

    def numpy(self) -> NDArray[Any]:
        """Over the same memory, if that is the host's."""
        if not self.is_tensor():
            raise RuntimeError("only an OrtValue that is a tensor can become an array")
        return np.asarray(self._value)

    def update_inplace(self, data: "NDArray[Any] | OrtValue") -> None:
        source, target = data._value if isinstance(data, OrtValue) else data, self._value
        if source.dtype != target.dtype or source.size != target.size:
            raise RuntimeError(
                f"cannot update {target.size} elements of {target.dtype} "
                f"with {source.size} of {source.dtype}"
            )
        if target.device == "cpu":
            target[...] = np.asarray(source).reshape(target.shape)
        else:
            fitted = source if source.shape == target.shape else np.reshape(source, target.shape)
            copier(target.device).run({"x": fitted}, out={"y": target})

    def shape(self) -> list[int]:
        return list(self._value.shape)

    def data_type(self) -> str:
        return type_of_value(self._value)

    def element_type(self) -> int:
        return type_of(self._value.dtype)

    def data_ptr(self) -> int:
        return onnxrun.Tensor(self._value).address

    def device_name(self) -> str:
        return "cuda" if isinstance(self._value, onnxrun.Tensor) else "cpu"

    def tensor_size_in_bytes(self) -> int:
        return int(self._value.nbytes)

    def has_value(self) -> bool:
        return self._value is not None

    def is_tensor(self) -> bool:
        return isinstance(self._value, np.ndarray | onnxrun.Tensor)

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._value, list) and not any(isinstance(x, dict) for x in self._value)

    def is_sparse_tensor(self) -> bool:
        return False

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self._value, dtype, copy=copy)

    def __dlpack__(self, **keywords: Any) -> Any:
        return onnxrun.Tensor(self._value).__dlpack__(**keywords)

    def __dlpack_device__(self) -> tuple[int, int]:
        return onnxrun.Tensor(self._value).__dlpack_device__()
