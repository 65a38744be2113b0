"""Models for `onnxrun generate` and `embed`, with their source libraries' results."""

import json
from pathlib import Path
from typing import Any

import decoder_exports
import numpy as np
import torch
import transformers
from decoding import empty_cache
from numpy.typing import NDArray
from stored_cases import Feed, open_session, write_data_sets
from texts import AWKWARD, PASSAGE, SENTENCES

from zoo.exports import EXPORT_TOLERANCE, TOKENS, export_call
from zoo.language import tokenized
from zoo.members import Member
from zoo.text_checks import EMBEDDINGS, GENERATIONS

GENERATED_TOKENS = 40
# The last is longer than a chunk of a prompt.
PROMPTS = [
    "The ferry left the harbour an hour before",
    "def main():",
    " ".join([PASSAGE] * 4) + " Then",
]
QUESTION = "What is a ferry?"


def step_feed(session: Any, tokens: NDArray[np.int64], cache: list[NDArray[Any]]) -> Feed:
    """Those inputs that this export has, for all of `tokens` that are not in the cache."""
    past, length = cache[0].shape[2], tokens.shape[1]
    known: Feed = {
        "input_ids": tokens[:, past:],
        "attention_mask": np.ones_like(tokens),
        "position_ids": np.arange(past, length)[None],
        "use_cache_branch": np.array([past > 0]),
    }
    for index, tensor in enumerate(cache):
        known[f"past_key_values.{index // 2}.{('key', 'value')[index % 2]}"] = tensor
    return {each.name: known[each.name] for each in session.get_inputs()}


def step_feeds(path: Path, config: Any, tokens: NDArray[np.int64]) -> list[Feed]:
    """The last token after the others, and then those others after an empty cache."""
    session = open_session(path)
    prompt = step_feed(session, tokens[:, :-1], empty_cache(config, 1))
    layers = range(config.num_hidden_layers)
    names = [f"present.{layer}.{part}" for layer in layers for part in ("key", "value")]
    return [step_feed(session, tokens, session.run(names, prompt)), prompt]


def continuation(model: Any, prompt: list[int]) -> dict[str, list[int]]:
    ids = torch.tensor([prompt])
    whole = model.generate(
        ids, attention_mask=torch.ones_like(ids), do_sample=False, max_new_tokens=GENERATED_TOKENS
    )
    return {"prompt_ids": prompt, "tokens": whole[0, len(prompt) :].tolist()}


def generations(model: Any, tokenizer: Any) -> list[dict[str, Any]]:
    found: list[dict[str, Any]] = [
        {"text": text, "is_chat": False, **continuation(model, tokenizer.encode(text))}
        for text in PROMPTS
    ]
    if tokenizer.chat_template:
        messages = [{"role": "user", "content": QUESTION}]
        ids = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)
        found.append({"text": QUESTION, "is_chat": True, **continuation(model, ids)})
    return found


def decoder(member: Member, folder: Path) -> str:
    decoder_exports.export(member.exporter, member.download_folder(), folder)
    model = member.load(transformers.AutoModelForCausalLM, dtype=torch.float32)
    tokenizer = member.load(transformers.AutoTokenizer)
    tokens = np.array([tokenizer.encode(PASSAGE)[:65]], np.int64)
    logits = write_data_sets(folder, step_feeds(folder / "model.onnx", model.config, tokens))
    with torch.no_grad():
        expected = model(torch.from_numpy(tokens)).logits.numpy()
    error = np.abs(np.concatenate(logits[::-1], 1) - expected).max() / np.abs(expected).max()
    if not error <= EXPORT_TOLERANCE:
        raise ValueError(f"the export's logits are {error:.1e} away from PyTorch's")
    found = generations(model, tokenizer)
    (folder / GENERATIONS).write_text(json.dumps(found))
    return f"it continues with {tokenizer.decode(found[0]['tokens'][:12])!r}"


def sentence_encoder(member: Member, folder: Path) -> str:
    """Only the transformer is exported. The files beside it say how to cut, pool and normalise."""
    from sentence_transformers import SentenceTransformer

    member.copy_settings(folder)
    feeds = tokenized(member.load(transformers.AutoTokenizer), [PASSAGE], SENTENCES)
    model = member.load(transformers.AutoModel)
    export_call(model, feeds, [TOKENS, TOKENS], ["last_hidden_state"], folder)
    texts = [*SENTENCES, *AWKWARD, PASSAGE, " ".join([PASSAGE] * 4)]
    vectors = SentenceTransformer(str(member.download_folder()), device="cpu").encode(texts)
    np.savez(folder / EMBEDDINGS, texts=texts, vectors=vectors)
    return f"two sentences about cats have a product of {vectors[0] @ vectors[1]:.2f}"
