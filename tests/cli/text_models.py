"""Tiny text models, in each form that exporters give them, and what NumPy says they compute."""

import json
from pathlib import Path

import numpy as np
import onnx
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

SPECIAL_TOKENS = [
    *("<|endoftext|>", "<|im_start|>", "<|im_end|>", "<|begin_of_text|>", "<|start_header_id|>"),
    *("<|end_header_id|>", "<|eot_id|>", "<bos>", "<start_of_turn>", "<end_of_turn>", "[CLS]"),
    "[SEP]",
]
VOCABULARY, POSITIONS, WIDTH = 256 + len(SPECIAL_TOKENS), 256, 16

RANDOM = np.random.default_rng(0)
WEIGHTS = {
    name: (scale * RANDOM.standard_normal(shape)).astype(np.float16).astype(np.float32)
    for name, shape, scale in [
        ("words", (VOCABULARY, WIDTH), 1),
        ("places", (POSITIONS, WIDTH), 1),
        ("kinds", (2, WIDTH), 1),
        ("asking", (WIDTH, WIDTH), 0.4),
        ("unembedding", (WIDTH, VOCABULARY), 1),
    ]
}
# So a reply is printable ASCII, which is tokenized again as it was generated.
WEIGHTS["bias"] = np.where(np.arange(VOCABULARY) < 94, 0, -1000).astype(np.float32)

CHATML = (
    "{% for m in messages %}{% if loop.first and m.role != 'system' %}"
    "{{ '<|im_start|>system\\nBe kind.<|im_end|>\\n' }}{% endif %}"
    "{{ '<|im_start|>' + m.role + '\\n' + m.content + '<|im_end|>\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)


def save_json(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(json.dumps(content))


def byte_tokenizer(path="tokenizer.json", *, is_bert=False):
    """A token for each byte. The first 94 are printable ASCII."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    made = Tokenizer(models.BPE({letter: i for i, letter in enumerate(alphabet)}, []))
    made.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    made.decoder = decoders.ByteLevel()
    made.add_special_tokens(SPECIAL_TOKENS)
    if is_bert:
        made.post_processor = processors.TemplateProcessing(
            single="[CLS] $A [SEP]",
            pair="[CLS] $A [SEP] $B:1 [SEP]:1",
            special_tokens=[(name, made.token_to_id(name)) for name in ("[CLS]", "[SEP]")],
        )
    # As MiniLM's file has. Neither may reach a prompt.
    made.enable_truncation(4)
    made.enable_padding(length=9)
    made.save(str(path))
    made.no_truncation()
    made.no_padding()
    return made


def save_graph(path, inputs, outputs, body):
    model = onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["" : 20, "com.microsoft" : 1]>
        text ({inputs}) => ({outputs}) {{
            zero = Constant<value_int = 0>()
            one = Constant<value_int = 1>()
            axis1 = Constant<value_ints = [1]>()
            axis2 = Constant<value_ints = [2]>()
            axes12 = Constant<value_ints = [1, 2]>()
            lowest = Constant<value_float = -1e30>()
            {body}
        }}""")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(w, n) for n, w in WEIGHTS.items())
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path)
    return path


# ---- Decoders ----

PAST, PRESENT = '"past_key_values.0.key"', '"present.0.key"'
COUNT_COLUMNS = """
    sizes = Shape(input_ids)
    length = Gather(sizes, one)
    past_sizes = Shape<start = 2>(past)
    first = Gather(past_sizes, zero)
    total = Add(first, length)
    queries = Range(first, total, one)
    columns = Range(zero, total, one)
    query_column = Unsqueeze(queries, axis1)
    causal = LessOrEqual(columns, query_column)
"""
EMBED = """
    word = Gather(words, input_ids)
    place = Gather(places, position_ids)
    x = Add(word, place)
    q = MatMul(x, asking)
"""
ATTEND = """
    heads = Unsqueeze(x, axis1)
    query_heads = Unsqueeze(q, axis1)
    present = Concat<axis = 2>(past, heads)
    keys = Transpose<perm = [0, 1, 3, 2]>(present)
    scores = MatMul(query_heads, keys)
    masked = Where(seen, scores, lowest)
    shares = Softmax(masked)
    mixed_heads = MatMul(shares, present)
    mixed = Squeeze(mixed_heads, axis1)
"""
UNEMBED = """
    state = Add(mixed, x)
    product = MatMul(state, unembedding)
    logits = Add(product, bias)
"""
MASK = """
    kept = Cast<to = 9>(attention_mask)
    kept_keys = Unsqueeze(kept, axes12)
    seen = And(causal, kept_keys)
"""
GROUPED = """
    lengths = ReduceSum<keepdims = 0>(attention_mask, axis1)
    last = Sub(lengths, one)
    seqlens = Cast<to = 6>(last)
    mask_sizes = Shape(attention_mask)
    mask_width = Gather(mask_sizes, one)
    total_length = Cast<to = 6>(mask_width)
    mixed, present_key, present_value = com.microsoft.GroupQueryAttention
        <num_heads = 1, kv_num_heads = 1, scale = 1.0>
        (q, x, x, past_key, past_value, seqlens, total_length)
"""
NO_POSITIONS = "position_ids = Identity(queries)"
NO_MASK = "seen = Identity(causal)"
NO_PAST = """
    batch = Shape<end = 1>(input_ids)
    rest = Constant<value_ints = [1, 0, 16]>()
    empty_shape = Concat<axis = 0>(batch, rest)
    past = ConstantOfShape(empty_shape)
"""
SWITCHED_PAST = f"""
    past = If(use_cache_branch) <
        then_branch = with_past () => (kept_past) {{ kept_past = Identity({PAST}) }},
        else_branch = without () => (none) {{ {NO_PAST.replace("past =", "none =")} }}>
"""
FORMS = [
    *("masked", "grouped", "merged", "float16", "no-positions", "bare", "square-mask"),
    *("one-token", "one-row", "three-rows", "no-cache", "fixed-width"),
]


def decoder(form="masked", path="model.onnx"):
    """One layer of attention, which computes the same in each form."""
    rows = {"one-row": 1, "three-rows": 3}.get(form, "batch")
    length = {"one-token": 1, "fixed-width": 64}.get(form, "length")
    cache = f"{'float16' if form == 'float16' else 'float'}[{rows}, 1, past_length, 16]"
    next_cache = cache.replace("past_length", "total")
    ids, positions = (f"int64[{rows}, {length}] {name}" for name in ("input_ids", "position_ids"))
    mask = f"int64[{rows}, total] attention_mask"
    inputs = [ids, mask, positions, f"{cache} {PAST}"]
    outputs = [f"{next_cache} {PRESENT}", f"float[{rows}, {length}, {VOCABULARY}] logits"]
    start, masking = f"past = Cast<to = 1>({PAST})", MASK
    end = f"{PRESENT} = CastLike(present, {PAST})"
    if form == "grouped":
        inputs[3:] = [f"{cache} past_key", f"{cache} past_value"]
        outputs[:1] = [f"{next_cache} present_value", f"{next_cache} present_key"]
        return save_graph(path, ",".join(inputs), ",".join(outputs), EMBED + GROUPED + UNEMBED)
    if form == "merged":
        inputs, start = [*inputs, "bool[1] use_cache_branch"], SWITCHED_PAST
    elif form == "no-positions":
        inputs, masking = [ids, mask, inputs[3]], MASK + NO_POSITIONS
    elif form == "bare":
        inputs, masking = [ids, inputs[3]], f"{NO_MASK} {NO_POSITIONS}"
    elif form == "square-mask":
        inputs[1] = "float[batch, 1, length, total] attention_mask"
        masking = "half = Constant<value_float = -0.5>() seen = Less(half, attention_mask)"
    elif form in ("no-cache", "fixed-width"):
        inputs = [ids, mask.replace("total", str(length)), positions]
        outputs, start, end = outputs[1:], NO_PAST, ""
    body = start + COUNT_COLUMNS + masking + EMBED + ATTEND + UNEMBED + end
    return save_graph(path, ",".join(inputs), ",".join(outputs), body)


def windowed_decoder(window, path="model.onnx"):
    """The grouped form, with a cache that keeps only a window, as genai's builder has gpt-oss."""
    model = onnx.load(decoder("grouped", path))
    (layer,) = (node for node in model.graph.node if node.op_type == "GroupQueryAttention")
    for name, value in (("local_window_size", window), ("sliding_window_cache", 1)):
        layer.attribute.append(onnx.helper.make_attribute(name, value))
    onnx.save(model, path)
    return path


def softmax(scores):
    shares = np.exp(scores - scores.max(-1, keepdims=True))
    return shares / shares.sum(-1, keepdims=True)


def next_logits(tokens, window=POSITIONS):
    x = WEIGHTS["words"][tokens].astype(float) + WEIGHTS["places"][: len(tokens)]
    x = x[-window:]
    mixed = softmax(x @ (x[-1] @ WEIGHTS["asking"])) @ x
    return (mixed + x[-1]) @ WEIGHTS["unembedding"] + WEIGHTS["bias"]


def greedy(prompt, count, penalty=1, window=POSITIONS):
    tokens = list(prompt)
    for _ in range(count):
        logits = next_logits(tokens, window)
        earlier = logits[tokens]
        logits[tokens] = np.where(earlier < 0, earlier * penalty, earlier / penalty)
        tokens.append(int(logits.argmax()))
    return tokens[len(prompt) :]


# ---- An encoder ----

ENCODE = """
    sizes = Shape(input_ids)
    length = Gather(sizes, one)
    columns = Range(zero, length, one)
    word = Gather(words, input_ids)
    place = Gather(places, columns)
    kind = Gather(kinds, token_type_ids)
    x = Sum(word, place, kind)
    q = MatMul(x, asking)
    keys = Transpose<perm = [0, 2, 1]>(x)
    scores = MatMul(q, keys)
    masked = Where(seen, scores, lowest)
    shares = Softmax(masked)
    last_hidden_state = MatMul(shares, x)
    pooler_output = Gather<axis = 1>(last_hidden_state, zero)
"""


def encoder(path="model.onnx", *, rows="batch", length="length", has_mask=True):
    names = ["input_ids", "token_type_ids", *["attention_mask"] * has_mask]
    masking = "kept = Cast<to = 9>(attention_mask) seen = Unsqueeze(kept, axis1)"
    return save_graph(
        path,
        ",".join(f"int32[{rows}, {length}] {name}" for name in names),
        f"float[{rows}, {length}, 16] last_hidden_state, float[{rows}, 16] pooler_output",
        (masking if has_mask else "seen = Less(zero, one)") + ENCODE,
    )


def hidden_states(encoding):
    x = WEIGHTS["words"][encoding.ids].astype(float) + WEIGHTS["kinds"][encoding.type_ids]
    x += WEIGHTS["places"][: len(x)]
    return softmax(x @ WEIGHTS["asking"] @ x.T) @ x


def save_recipe(pooling, modules=("Pooling",), folder="."):
    """The files of sentence-transformers."""
    listed = [
        {"type": f"sentence_transformers.models.{name}", "path": f"{index}_{name}"}
        for index, name in enumerate(["Transformer", *modules])
    ]
    save_json(f"{folder}/modules.json", listed)
    save_json(f"{folder}/1_Pooling/config.json", pooling)
