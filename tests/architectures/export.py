"""Exports architectures, and stores what PyTorch gives for them.

An export's folder has model.onnx, a run_N.npz of inputs and outputs for each size, and
export.json, which is written last and holds the exporter's error if there was one.
"""

import json
import logging
import shutil
import warnings

import language  # noqa: F401
import layers  # noqa: F401
import numpy as np
import torch
import vision  # noqa: F401
from cases import ARCHITECTURES, calibrate_norms, randomise_weights

# Other inputs must move a result by this share of its scale, or a match would prove little.
LEAST_SENSITIVITY = 1e-2


def prepare():
    """Loads what the exporter imports on first use, once, before the forks that need it."""
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    # Tracing warns of every Python branch. The comparison at other sizes is the real guard.
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    torch.onnx.export(torch.nn.ReLU().eval(), (torch.ones(2),), verbose=False)


def results(case, arguments):
    outputs = case.module(*(argument.clone() for argument in arguments))
    return [outputs] if isinstance(outputs, torch.Tensor) else list(outputs)


def reference_runs(case):
    runs = []
    for number, size in enumerate(case.sizes):
        arguments = list(case.arguments(*size))
        if number > 1:
            for argument, result in case.feedback.items():
                arguments[argument] = runs[-1][1][result]
        runs.append((arguments, results(case, arguments)))
    return runs


def require_informative_results(case, runs):
    for _, outputs in runs:
        if not all(output.numel() > 0 and output.isfinite().all() for output in outputs):
            raise ValueError("a result is empty or not finite")
    first = runs[0][1][0]
    other = results(case, case.arguments(*case.sizes[0]))[0]
    if first.shape != other.shape:
        return
    if (first - other).abs().max() < LEAST_SENSITIVITY * first.abs().max():
        raise ValueError("the result hardly depends on the input")


def varying_axes(runs):
    """For each argument, the axes whose length is not the same in all runs."""
    return [
        [axis for axis in range(tensors[0].dim()) if len({t.shape[axis] for t in tensors}) > 1]
        for tensors in zip(*(arguments for arguments, _ in runs), strict=True)
    ]


def write_model(case, exporter, runs, path):
    arguments, outputs = runs[0]
    names = [f"input_{index}" for index in range(len(arguments))]
    axes = varying_axes(runs)
    module = case.module
    if exporter == "dynamo":
        shapes = torch.export.ShapesCollection()
        for argument, varying in zip(arguments, axes, strict=True):
            shapes[argument] = dict.fromkeys(varying, torch.export.Dim.AUTO)
        options = {"dynamic_shapes": shapes.dynamic_shapes(module, tuple(arguments))}
    else:
        # PyTorch has taken `script` out of its public names, but such files are still about.
        module = torch.jit._script.script(module) if case.scripted else module
        options = {
            "dynamic_axes": {
                name: {axis: f"{name}_axis_{axis}" for axis in varying}
                for name, varying in zip(names, axes, strict=True)
            }
        }
    torch.onnx.export(
        module,
        tuple(arguments),
        path,
        input_names=names,
        output_names=[f"output_{index}" for index in range(len(outputs))],
        opset_version=case.opset,
        dynamo=exporter == "dynamo",
        verbose=False,
        **options,
    )


def write_runs(runs, folder):
    for number, (arguments, outputs) in enumerate(runs):
        arrays = {f"input_{index}": each.numpy() for index, each in enumerate(arguments)}
        arrays |= {f"output_{index}": each.numpy() for index, each in enumerate(outputs)}
        np.savez(folder / f"run_{number:02}.npz", **arrays)


def root_cause(error):
    while error.__cause__:
        error = error.__cause__
    return f"{type(error).__name__}: {str(error).strip()}".splitlines()[0][:160]


def export(name, folder):
    """Fills `folder` with a folder for each exporter."""
    torch.manual_seed(0)
    case = ARCHITECTURES[name]()
    case.module.eval()
    randomise_weights(case.module)
    calibrate_norms(case.module, case.arguments(*case.sizes[0]))
    runs = reference_runs(case)
    require_informative_results(case, runs)
    shutil.rmtree(folder, ignore_errors=True)
    for exporter in case.exporters:
        target = folder / exporter
        target.mkdir(parents=True)
        write_runs(runs, target)
        record = {"feedback": {f"input_{i}": f"output_{o}" for i, o in case.feedback.items()}}
        try:
            write_model(case, exporter, runs, target / "model.onnx")
        except Exception as error:
            record["error"] = root_cause(error)
        (target / "export.json").write_text(json.dumps(record))
    (folder / "complete").touch()
