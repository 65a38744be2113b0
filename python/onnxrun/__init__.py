"""Runs and fine-tunes ONNX models, with NumPy arrays in and out.

model = onnxrun.Model("net.onnx")
logits = model.run({"image": images})["logits"]
"""

from onnxrun._comparison import Comparison, Divergence, compare, find_divergence
from onnxrun._context import Context
from onnxrun._custom import CustomOperator, TensorType
from onnxrun._dataset import Dataset, ImageFiles
from onnxrun._errors import (
    ArgumentError,
    CancelledError,
    DeviceError,
    Error,
    FileError,
    FormatError,
    InputError,
    InternalError,
    OutOfMemoryError,
    UnsupportedError,
)
from onnxrun._facts import Facts, Node, OperatorUse, Preprocessing
from onnxrun._files import (
    Bundle,
    Csv,
    load_container,
    load_tensor,
    load_text,
    save_bundle,
    save_tensor,
    save_text,
)
from onnxrun._generation import Completion, GenerationSettings, Generator, GeneratorFacts
from onnxrun._lazy import GradientReport, Graph, Lazy
from onnxrun._media import (
    ImageRecipe,
    load_audio,
    load_image,
    load_mask,
    prepare_image,
    resample_audio,
    resize_image,
    save_audio,
)
from onnxrun._model import Model
from onnxrun._options import Options, ThreadPool
from onnxrun._ports import Port
from onnxrun._process import (
    Operator,
    allocation_count,
    available_cores,
    library_version,
    memory_in_use,
    set_memory_limit,
    supported_operators,
)
from onnxrun._profile import PlanStep
from onnxrun._progress import EarlyStopping, Progress
from onnxrun._tensor import Tensor
from onnxrun._text_model import TextModel, TextModelFacts
from onnxrun._tokenizer import Encoding, Tokenizer
from onnxrun._training import Parameter, Settings, Trainer

__all__ = [
    "ArgumentError",
    "Bundle",
    "CancelledError",
    "Comparison",
    "Completion",
    "Context",
    "Csv",
    "CustomOperator",
    "Dataset",
    "DeviceError",
    "Divergence",
    "EarlyStopping",
    "Encoding",
    "Error",
    "Facts",
    "FileError",
    "FormatError",
    "GenerationSettings",
    "Generator",
    "GeneratorFacts",
    "GradientReport",
    "Graph",
    "ImageFiles",
    "ImageRecipe",
    "InputError",
    "InternalError",
    "Lazy",
    "Model",
    "Node",
    "Operator",
    "OperatorUse",
    "Options",
    "OutOfMemoryError",
    "Parameter",
    "PlanStep",
    "Port",
    "Preprocessing",
    "Progress",
    "Settings",
    "Tensor",
    "TensorType",
    "TextModel",
    "TextModelFacts",
    "ThreadPool",
    "Tokenizer",
    "Trainer",
    "UnsupportedError",
    "allocation_count",
    "available_cores",
    "compare",
    "find_divergence",
    "library_version",
    "load_audio",
    "load_container",
    "load_image",
    "load_mask",
    "load_tensor",
    "load_text",
    "memory_in_use",
    "prepare_image",
    "resample_audio",
    "resize_image",
    "save_audio",
    "save_bundle",
    "save_tensor",
    "save_text",
    "set_memory_limit",
    "supported_operators",
]
__version__ = library_version()

# Tracebacks and pickles then use these names, and not those of the private modules.
for _name in __all__:
    globals()[_name].__module__ = __name__
