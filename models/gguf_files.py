"""Writes a Llama of Transformers' as GGUF, for llama.cpp. It has no tokenizer, and takes ids."""

from pathlib import Path
from typing import Any

import gguf
from numpy.typing import NDArray


def interleave_halves(weight: NDArray[Any], heads: int) -> NDArray[Any]:
    """Transformers pairs the two halves of a head for rotating, and llama.cpp neighbours."""
    return weight.reshape(heads, 2, -1, weight.shape[1]).swapaxes(1, 2).reshape(weight.shape)


def write_settings(writer: Any, config: Any) -> None:
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_dimension_count(config.head_dim)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_vocab_size(config.vocab_size)
    writer.add_tokenizer_model("no_vocab")


def write(model: Any, matrix_type: str, path: Path) -> None:
    """Every matrix is of that type, the embedding and so the head too, as in genai's export."""
    config = model.config
    writer = gguf.GGUFWriter(path, "llama")
    write_settings(writer, config)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    rotated = {"q_proj": config.num_attention_heads, "k_proj": config.num_key_value_heads}
    for name, parameter in model.named_parameters():
        weight = parameter.detach().float().numpy()
        if heads := rotated.get(name.split(".")[-2]):
            weight = interleave_halves(weight, heads)
        stored = gguf.GGMLQuantizationType[matrix_type if weight.ndim == 2 else "F32"]
        writer.add_tensor(
            names.get_name(name, [".weight"]), gguf.quantize(weight, stored), raw_dtype=stored
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
