"""ONNX Runtime's exceptions, and which of them stand for each of onnxrun's."""

import onnxrun


class _Status(onnxrun.Error):
    status = "1 : FAIL"

    @classmethod
    def saying(cls, cause: object) -> "_Status":
        """With the prefix that programs look for in a message."""
        return cls(f"[ONNXRuntimeError] : {cls.status} : {cause}")


class Fail(_Status):
    pass


class InvalidArgument(_Status):
    status = "2 : INVALID_ARGUMENT"


class NoSuchFile(_Status):
    status = "3 : NO_SUCHFILE"


class RuntimeException(_Status):
    status = "6 : RUNTIME_EXCEPTION"


class InvalidProtobuf(_Status):
    status = "7 : INVALID_PROTOBUF"


class NotImplemented(_Status):
    status = "9 : NOT_IMPLEMENTED"


class InvalidGraph(_Status):
    status = "10 : INVALID_GRAPH"


class EPFail(_Status):
    status = "11 : EP_FAIL"


class ModelLoadCanceled(_Status):
    status = "12 : MODEL_LOAD_CANCELED"


# Programs name these among those that they catch. Nothing here raises them.


class NoModel(_Status):
    pass


class EngineError(_Status):
    pass


class ModelLoaded(_Status):
    pass


class ModelRequiresCompilation(_Status):
    pass


class NotFound(_Status):
    pass


class DeviceReset(_Status):
    pass


# ONNX Runtime's class for these faults depends on which of its checks or kernels meets them. So
# each is all that it might be, and a program's `except` catches it.


class InvalidModel(InvalidProtobuf, InvalidGraph, InvalidArgument, Fail):
    pass


class UnsupportedModel(NotImplemented, InvalidGraph, Fail):
    pass


class NodeFailure(RuntimeException, InvalidArgument, Fail):
    pass


_CLASSES: dict[type[onnxrun.Error], type[_Status]] = {
    onnxrun.ArgumentError: InvalidArgument,
    onnxrun.DeviceError: EPFail,
    onnxrun.FormatError: InvalidModel,
    onnxrun.InputError: InvalidArgument,
    onnxrun.UnsupportedError: UnsupportedModel,
}


def translate(error: onnxrun.Error) -> onnxrun.Error:
    if isinstance(error, _Status):
        return error
    if isinstance(error, onnxrun.InputError) and str(error).startswith("node "):
        return NodeFailure.saying(error)
    if isinstance(error, onnxrun.CancelledError):
        return Fail.saying("Exiting due to terminate flag being set to true.")
    return _CLASSES.get(type(error), Fail).saying(error)
