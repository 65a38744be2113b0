"""Exports a language model with Optimum. decoder_exports.py runs it, with the packages it needs."""

import argparse
import tempfile
from pathlib import Path

import torch
import transformers
from optimum.exporters.onnx import export, main_export
from optimum.exporters.tasks import TasksManager
from optimum.onnx import merge_decoders

TASK = "text-generation"


def export_merged(source: Path, target: Path) -> None:
    """The form of decoder_model_merged.onnx, which Optimum's command wrote until version 2."""
    model = transformers.AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32)
    configure = TasksManager.get_exporter_config_constructor(
        "onnx", model, TASK, library_name="transformers"
    )
    with tempfile.TemporaryDirectory(dir=target) as work:
        halves = [Path(work, "first.onnx"), Path(work, "later.onnx")]
        for has_past, path in enumerate(halves):
            config = configure(model.config, use_past=True, use_past_in_inputs=bool(has_past))
            export(model, config, path)
        merge_decoders(*halves, save_path=target / "model.onnx")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("target", type=Path)
    parser.add_argument("--merged", action="store_true")
    options = parser.parse_args()
    if options.merged:
        export_merged(options.source, options.target)
    else:
        task = f"{TASK}-with-past"
        main_export(str(options.source), options.target, task, dtype="fp32", do_validation=False)


if __name__ == "__main__":
    main()
