"""The part of onnxrun.h that this package uses. tests/python compares the two."""

from ctypes import (
    CFUNCTYPE,
    POINTER,
    Structure,
    c_bool,
    c_char_p,
    c_double,
    c_int,
    c_int64,
    c_size_t,
    c_uint64,
    c_void_p,
    py_object,
)
from enum import IntEnum
from typing import Any


class Status(IntEnum):
    OK = 0
    ERROR_ARGUMENT = 1
    ERROR_FILE = 2
    ERROR_FORMAT = 3
    ERROR_UNSUPPORTED = 4
    ERROR_INPUT = 5
    ERROR_MEMORY = 6
    ERROR_DEVICE = 7
    ERROR_INTERNAL = 8
    ERROR_CANCELLED = 9


class Type(IntEnum):
    UNDEFINED = 0
    FLOAT32 = 1
    UINT8 = 2
    INT8 = 3
    UINT16 = 4
    INT16 = 5
    INT32 = 6
    INT64 = 7
    STRING = 8
    BOOL = 9
    FLOAT16 = 10
    FLOAT64 = 11
    UINT32 = 12
    UINT64 = 13
    COMPLEX64 = 14
    COMPLEX128 = 15
    BFLOAT16 = 16
    FLOAT8E4M3FN = 17
    FLOAT8E4M3FNUZ = 18
    FLOAT8E5M2 = 19
    FLOAT8E5M2FNUZ = 20
    UINT4 = 21
    INT4 = 22
    FLOAT4E2M1 = 23
    FLOAT8E8M0 = 24
    UINT2 = 25
    INT2 = 26
    FLOAT6E2M3 = 27
    FLOAT6E3M2 = 28
    SEQUENCE = 128
    MAP = 129
    OPTIONAL = 130


class Counter(IntEnum):
    TRACES = 0
    COMPILES = 1
    BINDS = 2
    CACHE_HITS = 3
    FALLBACKS = 4
    RUNS = 5
    COPIES = 6
    KERNEL_COMPILES = 7


class Loss(IntEnum):
    CROSS_ENTROPY = 0
    BINARY_CROSS_ENTROPY = 1
    MSE = 2
    L1 = 3
    OUTPUT = 4
    CAUSAL_LM = 5


class Optimizer(IntEnum):
    SGD = 0
    ADAM = 1
    ADAMW = 2


class Schedule(IntEnum):
    CONSTANT = 0
    LINEAR = 1
    COSINE = 2


class Setting(IntEnum):
    LEARNING_RATE = 0
    WEIGHT_DECAY = 1
    MOMENTUM = 2
    NESTEROV = 3
    BETA1 = 4
    BETA2 = 5
    EPSILON = 6
    CLIP_NORM = 7
    ACCUMULATION = 8
    WARMUP_STEPS = 9
    TOTAL_STEPS = 10
    LABEL_SMOOTHING = 11
    IGNORE_INDEX = 12
    BATCH_SIZE = 13
    SHUFFLE = 14
    TRAIN_BATCH_NORM = 15
    DROPOUT = 16


class StringStructure(Structure):
    _fields_ = (("bytes", c_char_p), ("size", c_size_t))


class MetadataStructure(Structure):
    _fields_ = (("key", c_char_p), ("value", c_char_p))


class ParameterStructure(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("type", c_int),
        ("rank", c_int),
        ("shape", POINTER(c_int64)),
        ("count", c_int64),
        ("is_trained", c_bool),
        ("is_doubtful", c_bool),
        ("tied_to", c_char_p),
    )


class ProgressStructure(Structure):
    _fields_ = (
        ("step", c_int64),
        ("total_steps", c_int64),
        ("epoch", c_int64),
        ("samples", c_int64),
        ("loss", c_double),
        ("accuracy", c_double),
        ("learning_rate", c_double),
        ("seconds", c_double),
        ("ends_epoch", c_bool),
    )


StepCallback = CFUNCTYPE(c_bool, py_object, POINTER(ProgressStructure))

NEW_HANDLE = POINTER(c_void_p)

# Each function's result, and then its parameters. A result of Status becomes an exception.
FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "onr_last_error": (c_char_p,),
    "onr_set_memory_limit": (None, c_size_t),
    "onr_version": (c_char_p,),
    # Tensors
    "onr_tensor_create": (Status, c_int, c_int, POINTER(c_int64), NEW_HANDLE),
    "onr_tensor_set_string": (Status, c_void_p, c_int64, c_char_p, c_size_t),
    "onr_tensor_borrow": (Status, c_int, c_int, POINTER(c_int64), c_void_p, NEW_HANDLE),
    "onr_tensor_retain": (c_void_p, c_void_p),
    "onr_tensor_release": (None, c_void_p),
    "onr_tensor_type": (c_int, c_void_p),
    "onr_tensor_rank": (c_int, c_void_p),
    "onr_tensor_shape": (POINTER(c_int64), c_void_p),
    "onr_tensor_data": (c_void_p, c_void_p),
    "onr_tensor_mutable_data": (c_void_p, c_void_p),
    "onr_type_name": (c_char_p, c_int),
    # Containers
    "onr_container_create": (Status, c_int, POINTER(c_void_p), c_size_t, NEW_HANDLE),
    "onr_container_item": (c_void_p, c_void_p, c_size_t),
    # Options
    "onr_options_create": (Status, NEW_HANDLE),
    "onr_options_release": (None, c_void_p),
    "onr_options_set_threads": (Status, c_void_p, c_int),
    "onr_options_set_device": (Status, c_void_p, c_char_p),
    "onr_options_set_precision": (Status, c_void_p, c_char_p),
    "onr_options_set_isa": (Status, c_void_p, c_char_p),
    "onr_options_set_seed": (Status, c_void_p, c_uint64),
    "onr_options_set_optimize": (Status, c_void_p, c_bool),
    "onr_options_set_plan_cache_bytes": (Status, c_void_p, c_size_t),
    "onr_options_set_data_folder": (Status, c_void_p, c_char_p),
    # Models
    "onr_model_load": (Status, c_char_p, c_void_p, NEW_HANDLE),
    "onr_model_load_memory": (Status, c_void_p, c_size_t, c_void_p, NEW_HANDLE),
    "onr_model_release": (None, c_void_p),
    "onr_model_input": (c_void_p, c_void_p, c_size_t),
    "onr_model_output": (c_void_p, c_void_p, c_size_t),
    "onr_model_metadata": (POINTER(MetadataStructure), c_void_p, c_size_t),
    "onr_model_counter": (c_uint64, c_void_p, c_int),
    "onr_port_name": (c_char_p, c_void_p),
    "onr_port_type": (c_int, c_void_p),
    "onr_port_item": (c_void_p, c_void_p, c_size_t),
    "onr_port_rank": (c_int, c_void_p),
    "onr_port_size": (c_int64, c_void_p, c_int),
    "onr_port_size_name": (c_char_p, c_void_p, c_int),
    "onr_port_has_default": (c_bool, c_void_p),
    # Running
    "onr_context_create": (Status, c_void_p, NEW_HANDLE),
    "onr_context_release": (None, c_void_p),
    "onr_context_set_input": (Status, c_void_p, c_char_p, c_void_p),
    "onr_context_select_outputs": (Status, c_void_p, POINTER(c_char_p), c_size_t),
    "onr_context_carry": (Status, c_void_p, c_char_p, c_char_p),
    "onr_context_reset": (None, c_void_p),
    "onr_context_set_time_limit": (Status, c_void_p, c_double),
    "onr_context_set_cancelled": (None, c_void_p, c_bool),
    "onr_context_run": (Status, c_void_p),
    "onr_context_output_name": (c_char_p, c_void_p, c_size_t),
    "onr_context_output": (c_void_p, c_void_p, c_size_t),
    # Training
    "onr_dataset_create": (Status, NEW_HANDLE),
    "onr_dataset_release": (None, c_void_p),
    "onr_dataset_set_input": (Status, c_void_p, c_char_p, c_void_p),
    "onr_dataset_set_scale": (Status, c_void_p, c_char_p, c_double),
    "onr_dataset_set_target": (Status, c_void_p, c_void_p),
    "onr_trainer_create": (Status, c_void_p, NEW_HANDLE),
    "onr_trainer_release": (None, c_void_p),
    "onr_trainer_counter": (c_uint64, c_void_p, c_int),
    "onr_trainer_select": (Status, c_void_p, c_char_p),
    "onr_trainer_freeze": (Status, c_void_p, c_char_p),
    "onr_trainer_parameter": (POINTER(ParameterStructure), c_void_p, c_size_t),
    "onr_trainer_read_parameter": (Status, c_void_p, c_size_t, NEW_HANDLE),
    "onr_trainer_set_loss": (Status, c_void_p, c_int, c_char_p),
    "onr_trainer_set_optimizer": (Status, c_void_p, c_int),
    "onr_trainer_set_schedule": (Status, c_void_p, c_int),
    "onr_trainer_set": (Status, c_void_p, c_int, c_double),
    "onr_trainer_progress": (POINTER(ProgressStructure), c_void_p),
    "onr_trainer_step": (Status, c_void_p, c_void_p),
    "onr_trainer_fit": (Status, c_void_p, c_void_p, c_int64, StepCallback, py_object),
    "onr_trainer_evaluate": (Status, c_void_p, c_void_p),
    "onr_trainer_save": (Status, c_void_p, c_char_p),
}
