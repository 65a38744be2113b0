"""Exports tiny decoders with a KV cache, as three common tools write them, with no stored data.

Each tool has its own requirements: `optimum` needs requirements-optimum.txt in place of the later
Transformers, which the others need.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import onnx
import tokenizers
import torch
import transformers

TARGET = Path(__file__).resolve().parent.parent / "tests/models/decoders"
VOCABULARY = 96


def llama() -> Any:
    config = transformers.LlamaConfig(
        vocab_size=VOCABULARY,
        hidden_size=32,
        intermediate_size=32,
        num_hidden_layers=1,
        num_attention_heads=2,
        num_key_value_heads=1,
        max_position_embeddings=64,
        initializer_range=0.2,
    )
    return transformers.LlamaForCausalLM(config).eval()


def whisper() -> Any:
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 8}
    config = transformers.WhisperConfig(
        vocab_size=VOCABULARY,
        d_model=8,
        num_mel_bins=8,
        max_source_positions=50,
        max_target_positions=64,
        pad_token_id=0,
        bos_token_id=1,
        eos_token_id=2,
        decoder_start_token_id=1,
        begin_suppress_tokens=None,
        init_std=0.2,
        **{f"{half}_{key}": size for half in ("encoder", "decoder") for key, size in sizes.items()},
    )
    return transformers.WhisperForConditionalGeneration(config).eval()


def keep(path: Path, name: str) -> None:
    """In one file, without stack traces or the shapes of inner tensors."""
    model = onnx.load(path)
    for part in (model.graph, *model.graph.node, *model.graph.initializer):
        del part.metadata_props[:]
    del model.graph.value_info[:]
    TARGET.mkdir(exist_ok=True)
    onnx.save(model, TARGET / f"{name}.onnx")


def run_module(*arguments: object) -> None:
    subprocess.run(
        [sys.executable, "-m", *map(str, arguments)], check=True, cwd=Path(__file__).parent
    )


def export_optimum(work: Path) -> None:
    llama().save_pretrained(work / "llama")
    whisper().save_pretrained(work / "whisper")
    exporter = ["optimum.exporters.onnx", "--atol", "1", "--model"]
    run_module(*exporter, work / "llama", "--task", "text-generation-with-past", work)
    keep(work / "model.onnx", "optimum-llama")
    run_module("export_with_optimum", work / "llama", work, "--merged")
    keep(work / "model.onnx", "optimum-llama-merged")
    task = ["--task", "automatic-speech-recognition-with-past"]
    audio = ["--nb_max_frames", 100, "--feature_size", 8]
    run_module(*exporter, work / "whisper", *task, *audio, work)
    keep(work / "decoder_model_merged.onnx", "optimum-whisper-merged")
    keep(work / "decoder_with_past_model.onnx", "optimum-whisper-with-past")


def export_genai(work: Path) -> None:
    source = work / "llama"
    llama().save_pretrained(source)
    # The builder insists on a tokenizer.
    tokens = tokenizers.models.BPE({str(number): number for number in range(VOCABULARY)}, [])
    tokenizers.Tokenizer(tokens).save(str(source / "tokenizer.json"))
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "bos_token": "1", "eos_token": "2"}
    (source / "tokenizer_config.json").write_text(json.dumps(settings))
    folders = ["-i", source, "-o", work, "-c", work / "cache"]
    run_module("onnxruntime_genai.models.builder", "-e", "cpu", "-p", "int4", *folders)
    keep(work / "model.onnx", "genai-llama-int4")


def export_pytorch(work: Path) -> None:
    """The exporter names the inputs and their axes itself."""
    from decoding import DecoderStep  # It needs a later Transformers than Optimum allows.

    ids = torch.arange(6).reshape(2, 3)
    example = (ids, torch.ones(2, 8, dtype=torch.long), ids + 5, *torch.randn(2, 2, 1, 5, 16))
    dynamic = torch.export.Dim.DYNAMIC
    tokens, past = {0: dynamic, 1: dynamic}, {0: dynamic, 2: dynamic}
    shapes = (tokens, tokens, tokens, (past, past))
    torch.onnx.export(
        DecoderStep(llama()).eval(), example, work / "model.onnx", dynamic_shapes=shapes
    )
    keep(work / "model.onnx", "pytorch-llama")


def main() -> None:
    exporters = {"optimum": export_optimum, "genai": export_genai, "pytorch": export_pytorch}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tool", choices=exporters)
    export = exporters[parser.parse_args().tool]
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as work:
        export(Path(work))


if __name__ == "__main__":
    main()
