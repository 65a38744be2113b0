"""What ONNX Runtime's extension module has, above all its exceptions."""

from onnxrun.ort._enums import *  # noqa: F403
from onnxrun.ort._errors import *  # noqa: F403
from onnxrun.ort._metadata import ModelMetadata as ModelMetadata
from onnxrun.ort._metadata import NodeArg as NodeArg
from onnxrun.ort._options import RunOptions as RunOptions
from onnxrun.ort._options import SessionOptions as SessionOptions
from onnxrun.ort._process import *  # noqa: F403
from onnxrun.ort._providers import *  # noqa: F403
from onnxrun.ort._session import InferenceSession as InferenceSession
from onnxrun.ort._values import OrtDevice as OrtDevice
from onnxrun.ort._values import OrtMemoryInfo as OrtMemoryInfo
from onnxrun.ort._values import OrtValue as OrtValue
