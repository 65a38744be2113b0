"""ONNX files as their makers published them. These need no PyTorch."""

import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from stored_cases import Feed, open_session, write_data_sets
from texts import PASSAGE, SENTENCES
from tokenizers import Tokenizer

from zoo.cutting import write_cut_case
from zoo.members import MEMBERS, Member

PIPER_RATE = 22050
# "The ferry left the harbor an hour before dawn", and "Good morning".
PHONEMES = (
    "ðə fˈɛɹi lˈɛft ðə hˈɑːɹbɚ ɐn ˈaʊɚ bɪfˈoːɹ dˈɔːn.",  # noqa: RUF001
    "ɡˈʊd mˈɔːɹnɪŋ.",  # noqa: RUF001
)


def store(member: Member, folder: Path, feeds: list[Feed]) -> list[NDArray[Any]]:
    shutil.copyfile(member.fetch(), folder / "model.onnx")
    return write_data_sets(folder, feeds)


def minilm_feeds(member: Member) -> list[Feed]:
    tokenizer = Tokenizer.from_file(str(member.download("tokenizer.json")))
    tokenizer.enable_truncation(128)
    tokenizer.enable_padding()
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    return [
        {
            name: np.array([getattr(each, field) for each in encodings], np.int64)
            for name, field in fields.items()
        }
        for encodings in map(tokenizer.encode_batch, ([PASSAGE], SENTENCES))
    ]


def minilm(member: Member, folder: Path) -> str:
    feeds = minilm_feeds(member)
    states = store(member, folder, feeds)[1]
    embeddings = (states * feeds[1]["attention_mask"][..., None]).sum(1)
    embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True)
    alike, unlike = embeddings[1:] @ embeddings[0]
    return f"two sentences about cats have a cosine of {alike:.2f}, and unrelated ones {unlike:.2f}"


def minilm_cut(member: Member, folder: Path) -> str:
    model = onnx.load(member.fetch())
    cuts = [node.input[0] for node in model.graph.node if node.op_type == "DynamicQuantizeLinear"]
    write_cut_case(model, cuts, minilm_feeds(member), folder)
    return f"cut before its {len(cuts)} quantizations"


def piper_feed(member: Member, phonemes: str) -> Feed:
    numbers = json.loads(member.download(f"{member.file}.json").read_text())["phoneme_id_map"]
    ids = [numbers[symbol][0] for symbol in "_".join(f"^{phonemes}$")]
    return {
        "input": np.array([ids], np.int64),
        "input_lengths": np.array([len(ids)], np.int64),
        # The first and last scales multiply its two noise sources, which this turns off.
        "scales": np.array([0, 1, 0], np.float32),
    }


def piper(member: Member, folder: Path) -> str:
    waveforms = store(member, folder, [piper_feed(member, each) for each in PHONEMES])
    return f"{waveforms[0].size / PIPER_RATE:.1f} s of speech"


def spoken_sentences() -> list[NDArray[np.float32]]:
    """The input of the speech recognition models."""
    voice = MEMBERS["piper"]
    session = open_session(voice.fetch())
    return [session.run(None, piper_feed(voice, each))[0].ravel() for each in PHONEMES]


def kokoro(member: Member, folder: Path) -> str:
    numbers = json.loads(member.download("tokenizer.json").read_text())["model"]["vocab"]
    feeds: list[Feed] = [
        {
            "input_ids": np.array([[numbers[symbol] for symbol in f"${phonemes}$"]], np.int64),
            # A made-up voice, chosen for giving a waveform about as loud as speech.
            "style": np.random.default_rng(2).normal(0, 0.15, (1, 256)).astype(np.float32),
            "speed": np.ones(1, np.float32),
        }
        for phonemes in PHONEMES
    ]
    generator = "/decoder/decoder/generator"
    # Angles of up to 1e5 radians, whose sines are taken; and then the phases of nearly empty bins.
    angles = f"{generator}/m_source/l_sin_gen/Transpose_3_output_0"
    spectrum, phases = f"{generator}/STFT_output_0", f"{generator}/Where_1_output_0"
    model = onnx.load(member.fetch())
    waveforms = write_cut_case(model, [angles, spectrum, phases], feeds, folder, [phases])
    return f"{waveforms[0].size / 24000:.1f} s of audio"
