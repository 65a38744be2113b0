"""Writes the benchmark models, each as a folder in the ONNX test layout.

Data set 0 of each is the one to time. A model with dynamic axes has a second one of other sizes.
"""

import argparse
import io
import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import decoding
import numpy as np
import quantizing
import second_set
import skimage.data
import synthetic
import timm
import timm.data
import torch
import transformers
from exporting import (
    EXPORTERS,
    FirstOutput,
    Source,
    TokenModel,
    calibrate_batch_norms,
    check,
    export,
)
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from PIL import Image
from stored_cases import Feed, new_case, open_session, write_data_sets
from texts import PASSAGE, SENTENCES

REVISIONS = {
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "timm/resnet50.a1_in1k": "767268603ca0cb0bfe326fa87277f19c419566ef",
    "google/vit-base-patch16-224": "3f49326eb077187dfe1c2a2bb15fbd74e6ab91e3",
    "sentence-transformers/all-MiniLM-L6-v2": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    "Xenova/all-MiniLM-L6-v2": "751bff37182d3f1213fa05d7196b954e230abad9",
    "distilbert/distilgpt2": "2290a62682d06624634c1f46a6ad5be0f47f38aa",
    "openai/whisper-tiny": "169d4a4341b33bc18d8881c4b69c2e104e1cc0af",
}

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_DEVIATION = (0.229, 0.224, 0.225)
IMAGE_SIZE = 224
PHOTOGRAPHS = ["chelsea", "coffee", "astronaut", "rocket"]
CNNS = ("resnet18", "resnet50", "mobilenetv2", "mobilenetv3", "efficientnet-b0")


def pretrained(loader: Any, repository: str, **options: Any) -> Any:
    return loader.from_pretrained(repository, revision=REVISIONS[repository], **options)


def photograph(name: str = "chelsea") -> Image.Image:
    """The central square of one of scikit-image's sample photographs, at the networks' size."""
    image = Image.fromarray(getattr(skimage.data, name)())
    side = min(image.size)
    left, top = (image.width - side) // 2, (image.height - side) // 2
    square = image.crop((left, top, left + side, top + side))
    return square.resize((IMAGE_SIZE, IMAGE_SIZE), Image.Resampling.BICUBIC)


def pixels(
    names: list[str], mean: Any = IMAGENET_MEAN, deviation: Any = IMAGENET_DEVIATION
) -> NDArray[np.float32]:
    batch = np.stack([np.asarray(photograph(name)) for name in names]) / 255
    return np.ascontiguousarray(((batch - mean) / deviation).transpose(0, 3, 1, 2), np.float32)


def varied_pixels() -> NDArray[np.float32]:
    """Sixteen images: each photograph as it is, and flipped in three ways."""
    batch = pixels(PHOTOGRAPHS)
    return np.concatenate([np.flip(batch, axes) for axes in ((), 2, 3, (2, 3))])


def imagenet_attachments() -> dict[str, bytes]:
    classes = timm.data.ImageNetInfo()
    labels = "".join(f"{classes.index_to_description(index)}\n" for index in range(1000))
    image = io.BytesIO()
    photograph().save(image, "PNG")
    return {"labels.txt": labels.encode(), "cat.png": image.getvalue()}


def trained_network(name: str) -> Source:
    module = timm.create_model(f"hf-hub:timm/{name}@{REVISIONS[f'timm/{name}']}", pretrained=True)
    feeds = [{"image": pixels(["chelsea"])}]
    return Source(module, "logits", feeds, attachments=imagenet_attachments())


def seeded_network(name: str) -> Source:
    torch.manual_seed(0)
    module = timm.create_model(name)
    batch = torch.from_numpy(pixels(PHOTOGRAPHS))
    calibrate_batch_norms(module, torch.cat([batch, batch.flip(2)]))
    return Source(module, "logits", [{"image": pixels(["chelsea"])}])


def vit() -> Source:
    model = pretrained(transformers.ViTForImageClassification, "google/vit-base-patch16-224")
    batches = (["chelsea"], ["coffee", "rocket"])
    feeds = [{"pixel_values": pixels(names, 0.5, 0.5)} for names in batches]
    return Source(FirstOutput(model), "logits", feeds, ("batch",), imagenet_attachments())


def token_feeds(repository: str, length: int, names: list[str]) -> list[Feed]:
    """A passage cut to `length` tokens, then a batch of sentences padded to the longest."""
    tokenizer = pretrained(transformers.AutoTokenizer, repository)
    if tokenizer.pad_token is None:
        tokenizer.pad_token = tokenizer.eos_token
    options = {"return_token_type_ids": True, "return_attention_mask": True}
    batches = [
        tokenizer([PASSAGE], truncation=True, max_length=length, **options),
        tokenizer(SENTENCES, padding=True, **options),
    ]
    return [{name: np.array(batch[name], np.int64) for name in names} for batch in batches]


def text_model(loader: Any, repository: str, output: str, length: int) -> Source:
    model = pretrained(loader, repository, use_cache=False)
    feeds = token_feeds(repository, length, ["input_ids", "attention_mask"])
    return Source(TokenModel(model), output, feeds, ("batch", "sequence"))


def whisper_encoder() -> Source:
    repository = "openai/whisper-tiny"
    encoder = pretrained(transformers.WhisperModel, repository).get_encoder()
    extractor = pretrained(transformers.WhisperFeatureExtractor, repository)
    rate = extractor.sampling_rate
    time = np.arange(30 * rate) / rate
    noise = np.random.default_rng(0).normal(0, 0.02, time.size)
    sweeps = [0.3 * np.sin(2 * np.pi * slope * time**2) + noise for slope in (40, 70, 110)]
    features = extractor(sweeps, sampling_rate=rate, return_tensors="np")["input_features"]
    feeds = [{"input_features": features[:1]}, {"input_features": features[1:]}]
    # This model magnifies rounding: a correct float run is 6e-5 from the same run in double.
    return Source(FirstOutput(encoder), "last_hidden_state", feeds, ("batch",), tolerance=3e-4)


SOURCES: dict[str, Callable[[], Source]] = {
    "resnet18": partial(trained_network, "resnet18.a1_in1k"),
    "resnet50": partial(trained_network, "resnet50.a1_in1k"),
    "mobilenetv2": partial(seeded_network, "mobilenetv2_100"),
    "mobilenetv3": partial(seeded_network, "mobilenetv3_large_100"),
    "efficientnet-b0": partial(seeded_network, "efficientnet_b0"),
    "vit": vit,
    "minilm": partial(
        text_model,
        transformers.AutoModel,
        "sentence-transformers/all-MiniLM-L6-v2",
        "last_hidden_state",
        128,
    ),
    "distilgpt2": partial(
        text_model, transformers.AutoModelForCausalLM, "distilbert/distilgpt2", "logits", 64
    ),
    "whisper": whisper_encoder,
}


def write_export(name: str, exporter: str, folder: Path) -> str:
    source = SOURCES[name]()
    export(source, exporter, folder / "model.onnx")
    error = check(source, write_data_sets(folder, source.feeds))
    for file_name, content in source.attachments.items():
        (folder / file_name).write_bytes(content)
    return f"within {error:.1e} of PyTorch"


def write_batched(name: str, folder: Path) -> str:
    source = SOURCES[name]()
    source.feeds = [{"image": varied_pixels()}]
    export(source, "dynamo", folder / "model.onnx")
    return f"within {check(source, write_data_sets(folder, source.feeds)):.1e} of PyTorch"


def keep_unquantized(actual: NDArray[Any], expected: NDArray[Any], folder: Path) -> str:
    """Engines round differently, so the float model's result is kept as the reference for all."""
    np.save(folder / "unquantized.npy", expected)
    distance = np.linalg.norm(actual - expected) / np.linalg.norm(expected)
    return f"{distance:.1%} from the float model"


def write_converted(name: str, convert: Callable[[Path, Path], None], folder: Path) -> str:
    source = SOURCES[name]()
    with tempfile.TemporaryDirectory() as scratch:
        exact = Path(scratch, "model.onnx")
        export(source, "dynamo", exact)
        convert(exact, folder / "model.onnx")
        expected = open_session(exact).run(None, source.feeds[0])[0]
    return keep_unquantized(write_data_sets(folder, source.feeds)[0], expected, folder)


def write_int8(name: str, folder: Path) -> str:
    calibration = [{"image": image[None]} for image in varied_pixels()]
    static = partial(quantizing.to_static_int8, calibration=calibration)
    return write_converted(name, static if name in CNNS else quantizing.to_dynamic_int8, folder)


def cached_decoder() -> tuple[Source, NDArray[Any]]:
    """Data set 0 is one token after 64, and data set 1 those 64 after an empty cache."""
    repository = "distilbert/distilgpt2"
    step = decoding.DecoderStep(pretrained(transformers.AutoModelForCausalLM, repository)).eval()
    tokens = token_feeds(repository, 65, ["input_ids"])[0]["input_ids"]
    feeds = [decoding.feed_after(step, tokens, 64), decoding.feed_after(step, tokens[:, :64], 0)]
    return Source(step, "logits", feeds), tokens


def write_cached_decoder(folder: Path) -> str:
    source, tokens = cached_decoder()
    decoding.export_step(source.module, tokens, folder / "model.onnx")
    return f"within {check(source, write_data_sets(folder, source.feeds)):.1e} of PyTorch"


def write_4bit_decoder(accuracy_level: int, folder: Path) -> str:
    source, tokens = cached_decoder()
    token, prompt = source.feeds
    decoding.use_matmul_layers(source.module)
    with tempfile.TemporaryDirectory() as scratch:
        exact = Path(scratch, "model.onnx")
        decoding.export_step(source.module, tokens, exact)
        quantizing.to_4bit(exact, folder / "model.onnx", accuracy_level)
        expected = open_session(exact).run(None, token)[0]
    # As in a generation, the cache is the quantized model's own.
    _, *cache = open_session(folder / "model.onnx").run(None, prompt)
    token.update(zip(decoding.cache_names(source.module, "past_key_values"), cache, strict=True))
    return keep_unquantized(write_data_sets(folder, source.feeds)[0], expected, folder)


def write_published_minilm(folder: Path) -> str:
    repository = "Xenova/all-MiniLM-L6-v2"
    published = hf_hub_download(repository, "onnx/model.onnx", revision=REVISIONS[repository])
    shutil.copyfile(published, folder / "model.onnx")
    feeds = token_feeds(repository, 128, ["input_ids", "attention_mask", "token_type_ids"])
    error = check(SOURCES["minilm"](), write_data_sets(folder, feeds))
    return f"as published, within {error:.1e} of PyTorch"


def write_mlp(folder: Path) -> str:
    torch.manual_seed(0)
    width = 64
    layers = [each for _ in range(3) for each in (torch.nn.Linear(width, width), torch.nn.ReLU())]
    source = Source(torch.nn.Sequential(*layers[:-1]), "y", [{"x": torch.randn(1, width).numpy()}])
    export(source, "dynamo", folder / "model.onnx")
    return f"within {check(source, write_data_sets(folder, source.feeds)):.1e} of PyTorch"


WRITERS: dict[str, Callable[[Path], str]] = {
    "shrink": partial(synthetic.write_single_operator, "Shrink", {"lambd": 0.5, "bias": 0.5}),
    "hardsigmoid": partial(synthetic.write_single_operator, "HardSigmoid", {}),
    "identity": partial(synthetic.write_single_operator, "Identity", {}),
    "lstm": partial(synthetic.write_recurrent_layer, "LSTM", 4, {}),
    "gru": partial(synthetic.write_recurrent_layer, "GRU", 3, {"linear_before_reset": 1}),
    "mlp": write_mlp,
    **{f"chain-{nodes}": partial(synthetic.write_chain, nodes) for nodes in (1000, 10000)},
    **{f"attention-{size}": partial(synthetic.write_attention, size) for size in (1024, 8192)},
    "minilm-published": write_published_minilm,
    "distilgpt2-cached": write_cached_decoder,
    "distilgpt2-cached-4bit": partial(write_4bit_decoder, 4),
    "distilgpt2-cached-4bit-level0": partial(write_4bit_decoder, 0),
    **{f"{name}-int8": partial(write_int8, name) for name in ("resnet50", "mobilenetv2", "minilm")},
    "resnet50-float16": partial(write_converted, "resnet50", quantizing.to_float16),
    "minilm-float16": partial(write_converted, "minilm", quantizing.to_float16),
    "minilm-q4f16": partial(write_converted, "minilm", quantizing.to_q4f16),
    "minilm-bnb4": partial(write_converted, "minilm", quantizing.to_bnb4),
    "small-cnn": partial(synthetic.write_small_cnn, np.float32),
    "small-cnn-float16": partial(synthetic.write_small_cnn, np.float16),
    "forest": synthetic.write_forest,
    **second_set.WRITERS,
    **{f"{name}-batch16": partial(write_batched, name) for name in CNNS},
    **{
        f"{name}-{exporter}": partial(write_export, name, exporter)
        for name in SOURCES
        for exporter in EXPORTERS
    },
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Models: {', '.join(WRITERS)}")
    parser.add_argument("names", nargs="*", metavar="MODEL", help="the models (default: all)")
    parser.add_argument(
        "--folder",
        type=Path,
        default=Path(__file__).resolve().parents[1] / "build" / "bench-models",
        help="where to write them (default: build/bench-models)",
    )
    parser.add_argument("--force", action="store_true", help="make existing models again")
    arguments = parser.parse_args()
    for name in arguments.names:
        if name not in WRITERS:
            parser.error(f"no model is named {name}; choose from {', '.join(WRITERS)}")
    for name in arguments.names or WRITERS:
        folder = arguments.folder / name
        if arguments.force or not folder.exists():
            with new_case(folder) as staging:
                outcome = WRITERS[name](staging)
            print(f"{name}: {outcome}", flush=True)


if __name__ == "__main__":
    main()
