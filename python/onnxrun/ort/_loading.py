"""Makes a Model as SessionOptions ask, and finds its faults as early as ONNX Runtime would."""

import importlib.util
import os

import onnxrun
from onnxrun.ort import _errors
from onnxrun.ort._options import SessionOptions
from onnxrun.ort._process import choose_pool, choose_seed

DATA_FOLDER = "session.model_external_initializers_file_folder_path"
KEEPS_QDQ_IN_FLOAT = "session.disable_quant_qdq"
BATCH_AXIS = "*:0"
# Made-up data might take a branch that the program never does, or never leave a loop.
CONTROL_FLOW = ("If", "Loop")


def load_model(source: str | bytes, options: SessionOptions, device: str) -> onnxrun.Model:
    if options._is_load_cancelled:
        raise _errors.ModelLoadCanceled.saying("the options have their load cancellation flag set")
    if isinstance(source, str) and not os.path.exists(source):
        raise _errors.NoSuchFile.saying(f"Load model from {source} failed. File doesn't exist")
    if isinstance(source, bytes):
        folder = options._entries.get(DATA_FOLDER)
    else:
        folder = os.path.dirname(source) or os.curdir
    files = options._files
    if options._initializers:
        source, added = replace_initializers(source, options, None if files else folder)
        files = files | added
    model = onnxrun.Model(
        source,
        device=device,
        thread_pool=choose_pool(options.intra_op_num_threads),
        seed=choose_seed(),
        optimize=options._entries.get(KEEPS_QDQ_IN_FLOAT) != "1",
        data_folder=folder if isinstance(source, bytes) and not files else None,
        data_reader=(lambda name: files.get(os.path.normpath(name))) if files else None,
    )
    for name in options._external_names:
        if not model.has_tensor(name):
            raise _errors.InvalidModel.saying(f'the model has no initializer "{name}" to replace')
    prepare(model, source)
    if options.optimized_model_filepath:
        model.save(options.optimized_model_filepath)
    return model


def replace_initializers(
    source: str | bytes, options: SessionOptions, folder: str | None
) -> tuple[bytes, dict[str, memoryview]]:
    if not has_onnx():
        raise _errors.NotImplemented.saying("replacing initializers needs `pip install onnx`")
    from onnxrun.ort import _protobuf

    return _protobuf.replace_initializers(source, options._initializers, folder)


def prepare(model: onnxrun.Model, source: str | bytes) -> None:
    """Compiles it for made-up inputs, which reads the weights and finds faults of type and shape.

    Plans are symbolic, so the first run seldom has to repeat this.
    """
    context = onnxrun.Context(model)
    if any(use.name in CONTROL_FLOW for use in model.operators):
        return
    try:
        context.prepare(model.make_inputs(sizes={BATCH_AXIS: 1}))
    except onnxrun.Error as error:
        # The made-up inputs may be to blame, so this fails only where ONNX Runtime would.
        if has_onnx() and isinstance(error, onnxrun.FormatError):
            from onnxrun.ort import _protobuf

            if not _protobuf.passes_inference(source):
                raise


def has_onnx() -> bool:
    return importlib.util.find_spec("onnx") is not None
