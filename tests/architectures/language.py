"""Text, speech and multimodal models from Transformers."""

from dataclasses import replace

import torch
import transformers
from cases import ARCHITECTURES, Call, Case, architecture

VOCABULARY = 99
SMALL = {
    "vocab_size": VOCABULARY,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 1,
    "num_attention_heads": 4,
}
GROUPED = SMALL | {"num_key_value_heads": 2, "head_dim": 8, "pad_token_id": 0}
SEQUENCE_TO_SEQUENCE = {
    "d_model": 32,
    "encoder_layers": 1,
    "decoder_layers": 1,
    "encoder_attention_heads": 4,
    "decoder_attention_heads": 4,
    "encoder_ffn_dim": 48,
    "decoder_ffn_dim": 48,
}
SENTENCES = [(2, 9), (3, 14), (1, 21)]


def build(kind, factory="AutoModel", **settings):
    config = transformers.AutoConfig.for_model(kind, **settings)
    return getattr(transformers, factory).from_config(config)


def tokens(batch, length):
    return torch.randint(3, VOCABULARY, (batch, length))


def padded_tokens(batch, length):
    mask = torch.ones(batch, length, dtype=torch.long)
    mask[0, -2:] = 0
    return tokens(batch, length), mask


def encoder(kind, **settings):
    def encode(model, ids, mask):
        return model(input_ids=ids, attention_mask=mask)[0]

    return Case(Call(build(kind, **settings), encode), padded_tokens, SENTENCES)


def decoder(kind, **settings):
    def decode(model, ids, mask):
        return model(input_ids=ids, attention_mask=mask, use_cache=False).logits

    model = build(kind, "AutoModelForCausalLM", **settings)
    return Case(Call(model, decode), padded_tokens, SENTENCES)


def cached_decoder(kind, heads, **settings):
    """Prefill with an empty KV cache, then one token at a time with the cache fed back."""
    layers = 2
    model = build(kind, "AutoModelForCausalLM", **settings | {"num_hidden_layers": layers})

    def arguments(batch, length, past):
        cache = [torch.randn(batch, heads, past, 8) for _ in range(2 * layers)]
        return tokens(batch, length), torch.ones(batch, past + length, dtype=torch.long), *cache

    def step(model, ids, mask, *past):
        cache = transformers.DynamicCache()
        for layer in range(layers):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        logits = model(input_ids=ids, attention_mask=mask, past_key_values=cache).logits
        return logits, *(each for layer in cache.layers for each in (layer.keys, layer.values))

    sizes = [(2, 3, 5), (1, 6, 0), *((1, 1, past) for past in range(6, 40))]
    feedback = {2 + index: 1 + index for index in range(2 * layers)}
    return Case(Call(model, step), arguments, sizes, feedback)


def with_fused_operators(case):
    """From opset 23 on, the exporter writes Attention, RotaryEmbedding and RMSNormalization."""
    return replace(case, opset=23, exporters=("dynamo",))


def translator(kind, **settings):
    def arguments(batch, length):
        return *padded_tokens(batch, length), tokens(batch, length // 2)

    def translate(model, ids, mask, target):
        return model(ids, attention_mask=mask, decoder_input_ids=target, use_cache=False).logits

    model = build(kind, "AutoModelForSeq2SeqLM", vocab_size=VOCABULARY, **settings)
    return Case(Call(model, translate), arguments, SENTENCES)


def audio_encoder(kind):
    convolutions = {"conv_dim": (16, 16), "conv_stride": (5, 2), "conv_kernel": (10, 3)}
    positions = {"num_conv_pos_embeddings": 16, "num_conv_pos_embedding_groups": 2}
    model = build(kind, "AutoModelForCTC", **SMALL, **convolutions, **positions)
    return Case(
        Call(model, lambda model, audio: model(audio).logits),
        lambda batch, length: (torch.randn(batch, length),),
        [(2, 400), (3, 650), (1, 333)],
    )


ARCHITECTURES.update(
    bert=lambda: encoder("bert", **SMALL),
    deberta_v2=lambda: encoder(
        "deberta-v2",
        **SMALL,
        relative_attention=True,
        position_buckets=8,
        pos_att_type=["p2c", "c2p"],
    ),
    mpnet=lambda: encoder("mpnet", **SMALL),
    modernbert=lambda: encoder(
        "modernbert", **SMALL | {"num_hidden_layers": 2}, local_attention=4, pad_token_id=0
    ),
    convbert=lambda: encoder("convbert", **SMALL, embedding_size=32),
    t5=lambda: translator("t5", d_model=32, d_kv=8, d_ff=48, num_layers=1, num_heads=4),
    bart=lambda: translator("bart", **SEQUENCE_TO_SEQUENCE),
    gpt2_cached=lambda: cached_decoder("gpt2", 4, **SMALL),
    llama_cached=lambda: cached_decoder("llama", 2, **GROUPED),
    qwen3_cached=lambda: cached_decoder("qwen3", 2, **GROUPED),
    gemma2=lambda: decoder("gemma2", **GROUPED | {"num_hidden_layers": 2}, sliding_window=4),
    bloom=lambda: decoder("bloom", vocab_size=VOCABULARY, hidden_size=32, n_layer=1, n_head=4),
    mixtral=lambda: decoder(
        "mixtral", **GROUPED, num_local_experts=4, experts_implementation="batched_mm"
    ),
    llama_opset23=lambda: with_fused_operators(cached_decoder("llama", 2, **GROUPED)),
    bert_opset23=lambda: with_fused_operators(encoder("bert", **SMALL)),
    gpt_oss=lambda: decoder(
        "gpt_oss",
        **GROUPED,
        num_local_experts=6,
        sliding_window=4,
        experts_implementation="batched_mm",
    ),
    gptj=lambda: decoder("gptj", **SMALL, rotary_dim=4),
    xlnet=lambda: encoder("xlnet", vocab_size=VOCABULARY, d_model=32, n_layer=1, n_head=4),
    wav2vec2=lambda: audio_encoder("wav2vec2"),
    wavlm=lambda: audio_encoder("wavlm"),
)


@architecture
def mamba():
    model = build("mamba", vocab_size=VOCABULARY, hidden_size=32, num_hidden_layers=1, state_size=4)
    return Case(
        Call(model, lambda model, ids: model(ids, use_cache=False)[0]),
        lambda batch: (tokens(batch, 6),),
        [(2,), (3,), (1,)],
    )


@architecture
def longformer():
    # Its padding to whole windows is decided in Python, so only the batch can vary.
    case = encoder("longformer", **SMALL, attention_window=4)
    return replace(case, sizes=[(2, 12), (3, 12), (1, 12)])


@architecture
def fnet():
    return Case(
        Call(build("fnet", **SMALL), lambda model, ids: model(ids)[0]),
        lambda batch, length: (tokens(batch, length),),
        SENTENCES,
    )


@architecture
def encodec():
    def reconstruct(model, audio):
        return model.decoder(model.encoder(audio))

    model = build("encodec", hidden_size=16, num_filters=4, upsampling_ratios=[4, 2])
    # The gains of its weight norms start so low that the biases would swamp the signal.
    for name, weight in model.named_parameters():
        if name.endswith("original0"):
            weight.fill_(1)
    return Case(
        Call(model, reconstruct),
        lambda batch, length: (torch.randn(batch, 1, length) * 4,),
        [(2, 200), (3, 333), (1, 150)],
    )


@architecture
def whisper():
    def transcribe(model, spectrogram, ids):
        return model(spectrogram, decoder_input_ids=ids, use_cache=False)[0]

    model = build(
        "whisper",
        **SEQUENCE_TO_SEQUENCE,
        vocab_size=VOCABULARY,
        pad_token_id=0,
        max_source_positions=30,
    )
    return Case(
        Call(model, transcribe),
        lambda batch, length: (torch.randn(batch, 80, 60), tokens(batch, length)),
        SENTENCES,
    )


@architecture
def clip():
    def arguments(batch, length):
        return *padded_tokens(batch, length), torch.randn(batch + 1, 3, 32, 32)

    def match(model, ids, mask, images):
        result = model(input_ids=ids, attention_mask=mask, pixel_values=images)
        return result.logits_per_image, result.text_embeds, result.image_embeds

    model = build(
        "clip",
        text_config=SMALL | {"eos_token_id": 2},
        vision_config=SMALL | {"image_size": 32, "patch_size": 8},
    )
    return Case(Call(model, match), arguments, SENTENCES)
