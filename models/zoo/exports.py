"""Makes a case of any call of a PyTorch model, with PyTorch's default exporter."""

import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from exporting import OPSET
from numpy.typing import NDArray
from stored_cases import Feed, open_session, write_data_sets
from transformers.modeling_outputs import BaseModelOutput

# Relative to an output's largest value. This only guards against a wrong export.
EXPORT_TOLERANCE = 1e-3

Axes = dict[int, str]
BATCH: Axes = {0: "batch"}
TOKENS: Axes = {0: "batch", 1: "sequence"}


class Call(torch.nn.Module):
    """Passes its tensors by name, and gives the named fields of the result."""

    def __init__(
        self, model: Any, function: Any, inputs: list[str], outputs: Sequence[str]
    ) -> None:
        super().__init__()
        self.model = model
        self.function = function
        self.inputs = inputs
        self.outputs = outputs

    def forward(self, *tensors: torch.Tensor) -> Any:
        result = (self.function or self.model)(**dict(zip(self.inputs, tensors, strict=True)))
        return tuple(result[name] for name in self.outputs)


def check_export(call: Call, path: Path, feeds: list[Feed]) -> None:
    session = open_session(path)
    for feed in feeds:
        with torch.no_grad():
            results = call(*map(torch.from_numpy, feed.values()))
        for name, actual, result in zip(
            call.outputs, session.run(None, feed), results, strict=True
        ):
            error = np.abs(actual - result.numpy()).max() / np.abs(result.numpy()).max()
            if not error <= EXPORT_TOLERANCE:
                raise ValueError(f"the export's {name} is {error:.1e} away from PyTorch's")


def export_call(
    model: Any,
    feeds: list[Feed],
    axes: Sequence[Axes],
    outputs: Sequence[str],
    folder: Path,
    function: Callable[..., Any] | None = None,
) -> list[NDArray[Any]]:
    """`axes` are the dynamic ones of each input. Returns each data set's first output.

    The last data set is traced, and none of its dynamic sizes may be 1, which torch.export would
    take for a constant.
    """
    call = Call(model, function, list(feeds[-1]), outputs).eval()
    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            call,
            tuple(map(torch.from_numpy, feeds[-1].values())),
            folder / "model.onnx",
            input_names=call.inputs,
            output_names=list(outputs),
            opset_version=OPSET,
            dynamic_shapes=(tuple(axes),),
            verbose=False,
        )
    check_export(call, folder / "model.onnx", feeds)
    return write_data_sets(folder, feeds)


def export_decoder(
    model: Any, states: list[Any], tokens: list[Any], state_axes: Axes, folder: Path
) -> None:
    """An encoder-decoder's second half, on each batch of whole sequences that it generated."""

    def decode(decoder_input_ids: torch.Tensor, encoder_hidden_states: torch.Tensor) -> Any:
        encoded = BaseModelOutput(last_hidden_state=encoder_hidden_states)
        return model(decoder_input_ids=decoder_input_ids, encoder_outputs=encoded, use_cache=False)

    feeds = [
        {"decoder_input_ids": ids.numpy(), "encoder_hidden_states": state.numpy()}
        for ids, state in zip(tokens, states, strict=True)
    ]
    export_call(model, feeds, [TOKENS, state_axes], ["logits"], folder, decode)


def write_labels(model: Any, folder: Path) -> list[str]:
    names = model.config.id2label
    labels = [names.get(number, "N/A") for number in range(max(names) + 1)]
    (folder / "labels.txt").write_text("".join(f"{label}\n" for label in labels))
    return labels
