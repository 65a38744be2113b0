"""Vision models. The photographs are those that come with scikit-image."""

import tempfile
from pathlib import Path
from typing import Any

import benchmarks
import numpy as np
import quantizing
import skimage.data
import timm
import torch
import transformers
from PIL import Image
from stored_cases import Feed, write_data_sets

from zoo.exports import BATCH, export_call, export_decoder, write_labels
from zoo.members import Member

BATCHES = (["chelsea"], ["coffee", "rocket"])


def sample_image(name: str) -> Image.Image:
    return Image.fromarray(getattr(skimage.data, name)()).convert("RGB")


def processed(member: Member, batches: Any, **options: Any) -> list[Feed]:
    processor = member.load(transformers.AutoImageProcessor)
    return [
        {"pixel_values": processor(batch, return_tensors="pt", **options)["pixel_values"].numpy()}
        for batch in batches
    ]


def photographs(member: Member) -> list[Feed]:
    return processed(member, [[sample_image(name) for name in names] for names in BATCHES])


def name_the_cat(logits: Any, folder: Path) -> str:
    attachments = benchmarks.imagenet_attachments()
    for name, content in attachments.items():
        (folder / name).write_bytes(content)
    return f"the cat is a {attachments['labels.txt'].decode().splitlines()[logits.argmax()]}"


def resnet(member: Member, folder: Path) -> str:
    model = timm.create_model(f"hf-hub:{member.repository}@{member.revision}", pretrained=True)
    feeds: list[Feed] = [{"image": benchmarks.pixels(names)} for names in BATCHES]
    logits = export_call(
        model, feeds, [BATCH], ["logits"], folder, lambda image: {"logits": model(image)}
    )
    return name_the_cat(logits[0], folder)


def resnet_int8(member: Member, folder: Path) -> str:
    calibration: list[Feed] = [{"image": each[None]} for each in benchmarks.varied_pixels()]
    with tempfile.TemporaryDirectory() as exact:
        resnet(member, Path(exact))
        quantizing.to_static_int8(Path(exact, "model.onnx"), folder / "model.onnx", calibration)
    logits = write_data_sets(folder, [{"image": benchmarks.pixels(names)} for names in BATCHES])
    return name_the_cat(logits[0], folder)


def vit(member: Member, folder: Path) -> str:
    model = member.load(transformers.ViTForImageClassification)
    logits = export_call(model, photographs(member), [BATCH], ["logits"], folder)
    return name_the_cat(logits[0], folder)


def dinov2(member: Member, folder: Path) -> str:
    model = member.load(transformers.AutoModel)
    outputs = ["last_hidden_state", "pooler_output"]
    states = export_call(model, photographs(member), [BATCH], outputs, folder)
    return f"{states[0].shape[1]} embeddings of an image"


def detr(member: Member, folder: Path) -> str:
    model = member.load(transformers.DetrForObjectDetection)
    batches = [
        [sample_image(name) for name in names] for names in (["coffee"], ["chelsea", "rocket"])
    ]
    feeds = processed(member, batches, size={"height": 480, "width": 640})
    logits = export_call(model, feeds, [BATCH], ["logits", "pred_boxes"], folder)[0][0]
    scores = torch.from_numpy(logits).softmax(-1)[:, :-1].numpy()
    labels = write_labels(model, folder)
    (folder / "labels.txt").write_text("\n".join([*labels, "no object", ""]))
    return f"it detects {', '.join(sorted({labels[each] for each in np.nonzero(scores > 0.9)[1]}))}"


def printed_lines(member: Member) -> list[Feed]:
    """The heading of a scanned page, and then two of its lines."""
    page = sample_image("page")
    boxes = ([(0, 8, 300, 40)], [(0, 44, 384, 66), (0, 63, 384, 85)])
    return processed(member, [[page.crop(box) for box in batch] for batch in boxes])


def trocr_encoder(member: Member, folder: Path) -> str:
    encoder = member.load(transformers.VisionEncoderDecoderModel).encoder
    states = export_call(encoder, printed_lines(member), [BATCH], ["last_hidden_state"], folder)
    return f"{states[0].shape[1]} embeddings of a line"


def trocr_decoder(member: Member, folder: Path) -> str:
    model = member.load(transformers.VisionEncoderDecoderModel)
    batches = [torch.from_numpy(feed["pixel_values"]) for feed in printed_lines(member)]
    with torch.no_grad():
        encoded = [model.encoder(batch) for batch in batches]
        states = [each.last_hidden_state for each in encoded]
        tokens = [model.generate(encoder_outputs=each, max_new_tokens=16) for each in encoded]
    export_decoder(model, states, tokens, BATCH, folder)
    text = member.load(transformers.RobertaTokenizer).decode(tokens[0][0], skip_special_tokens=True)
    return f'it reads "{text}"'
