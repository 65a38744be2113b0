"""Speech recognition models. Their input is speech from the zoo's Piper model."""

import wave
from pathlib import Path
from typing import Any

import numpy as np
import scipy.signal
import torch
import transformers
from numpy.typing import NDArray
from stored_cases import Feed

from zoo.exports import BATCH, export_call, export_decoder
from zoo.members import Member
from zoo.published import PIPER_RATE, spoken_sentences

RATE = 16000


def batches_of_speech() -> list[list[NDArray[Any]]]:
    sentences = [scipy.signal.resample_poly(each, RATE, PIPER_RATE) for each in spoken_sentences()]
    return [sentences[:1], sentences[::-1]]


def spectrograms(member: Member) -> list[Feed]:
    extractor = member.load(transformers.WhisperFeatureExtractor)
    return [
        {"input_features": extractor(batch, sampling_rate=RATE, return_tensors="np").input_features}
        for batch in batches_of_speech()
    ]


def whisper_encoder(member: Member, folder: Path) -> str:
    encoder = member.load(transformers.WhisperModel).get_encoder()
    states = export_call(encoder, spectrograms(member), [BATCH], ["last_hidden_state"], folder)
    return f"{states[0].shape[1]} embeddings of 30 s"


def whisper_decoder(member: Member, folder: Path) -> str:
    model = member.load(transformers.WhisperForConditionalGeneration)
    batches = [torch.from_numpy(feed["input_features"]) for feed in spectrograms(member)]
    with torch.no_grad():
        states = [model.get_encoder()(batch).last_hidden_state for batch in batches]
        options = {"language": "en", "task": "transcribe", "return_dict_in_generate": True}
        tokens = [model.generate(batch, **options).sequences for batch in batches]
    export_decoder(model, states, tokens, BATCH, folder)
    text = member.load(transformers.AutoTokenizer).decode(tokens[0][0], skip_special_tokens=True)
    return f'it hears "{text.strip()}"'


def write_wav(samples: NDArray[Any], path: Path) -> None:
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes((np.clip(samples, -1, 1) * 32767).astype("<i2").tobytes())


def wav2vec2(member: Member, folder: Path) -> str:
    model = member.load(transformers.Wav2Vec2ForCTC)
    processor = member.load(transformers.Wav2Vec2Processor)
    batches = batches_of_speech()
    options = {"sampling_rate": RATE, "padding": True, "return_tensors": "np"}
    feeds = [{"input_values": processor(batch, **options).input_values} for batch in batches]
    logits = export_call(model, feeds, [{0: "batch", 1: "samples"}], ["logits"], folder)[0]
    write_wav(batches[0][0], folder / "speech.wav")
    return f'it hears "{processor.batch_decode(logits.argmax(-1))[0]}"'
