"""WAV files, in and out."""

import struct
import wave
from pathlib import Path

import numpy as np
import pytest
from cli_support import assert_refused, assert_same, echo_model, outputs_of, port, succeeded

SAMPLES = np.array([0, 0.5, -0.25, -1], np.float32)


def chunk(name, payload, size=None):
    return name + struct.pack("<I", size or len(payload)) + payload + b"\0" * (len(payload) % 2)


def save_wav(data, bits=16, coding=1, channels=1, rate=16000, extensible=False, size=None):
    frame = channels * bits // 8
    fields = (0xFFFE if extensible else coding, channels, rate, rate * frame, frame, bits)
    extension = struct.pack("<HHIH14x", 22, bits, 0, coding) if extensible else b""
    chunks = [
        chunk(b"LIST", b"odd"),
        chunk(b"fmt ", struct.pack("<HHIIHH", *fields) + extension),
        chunk(b"data", data, size),
    ]
    Path("sound.wav").write_bytes(chunk(b"RIFF", b"WAVE" + b"".join(chunks)))
    return "sound.wav"


def integers(samples, size):
    scaled = (int(sample * 2 ** (8 * size - 1)) for sample in np.ravel(samples))
    return b"".join(each.to_bytes(size, "little", signed=True) for each in scaled)


def heard(onnxrun, path, shape, *flags, dtype=np.float32, **options):
    model = echo_model(port("x", shape, dtype), **options)
    return outputs_of(onnxrun, model, "-i", path, *flags)[0]


@pytest.mark.parametrize(
    "form",
    [
        {"data": bytes([128, 192, 96, 0]), "bits": 8},
        {"data": integers(SAMPLES, 2)},
        {"data": integers(SAMPLES, 2), "size": 0xFFFFFFFF},
        {"data": integers(SAMPLES, 3), "bits": 24, "extensible": True},
        {"data": integers(SAMPLES, 4), "bits": 32},
        {"data": SAMPLES.tobytes(), "bits": 32, "coding": 3},
        {"data": SAMPLES.astype("f8").tobytes(), "bits": 64, "coding": 3, "extensible": True},
    ],
)
def test_each_coding_gives_the_same_samples(onnxrun, form):
    assert_same(heard(onnxrun, save_wav(**form), ["batch", "samples"]), SAMPLES[None])


@pytest.mark.parametrize(
    ("coding", "codes", "levels"),
    [
        (6, [0xD5, 0x55, 0xAA, 0x2A, 0xC5], [8, -8, 32256, -32256, 264]),
        (7, [0xFF, 0xFE, 0x80, 0x00, 0xEF], [0, 8, 32124, -32124, 132]),
    ],
)
def test_telephone_codings(onnxrun, coding, codes, levels):
    path = save_wav(bytes(codes), 8, coding)
    assert heard(onnxrun, path, ["samples"], dtype=np.int16).tolist() == levels


def test_channels_are_kept_if_the_input_has_room_and_otherwise_mixed(onnxrun):
    stereo = np.stack([SAMPLES, SAMPLES / 2])
    path = save_wav(integers(stereo.T, 2), channels=2)
    assert_same(heard(onnxrun, path, [1, 2, "n"]), stereo[None])
    assert_same(heard(onnxrun, path, ["n", 2]), stereo.T)
    assert_same(heard(onnxrun, path, ["batch", 1, "n"]), stereo.mean(0)[None, None])


def test_a_fixed_length_is_filled_with_silence_but_nothing_is_cut(onnxrun):
    padded = heard(onnxrun, save_wav(integers(SAMPLES, 2)), ["batch", 10])
    assert_same(padded[0], np.pad(SAMPLES, (0, 6)))
    long = save_wav(bytes(22))
    assert_refused(onnxrun("run", "model.onnx", "-i", long), "11 samples", "only 10")


@pytest.mark.parametrize("is_in_metadata", [False, True])
def test_resampling_keeps_a_low_tone_and_removes_one_that_would_alias(onnxrun, is_in_metadata):
    def tone(pitch, rate):
        return np.sin(2 * np.pi * pitch * np.arange(rate // 4) / rate, dtype=np.float32) / 4

    path = save_wav((tone(440, 44100) + tone(15000, 44100)).tobytes(), 32, 3, rate=44100)
    flags = [] if is_in_metadata else ["--sample-rate", 16000]
    metadata = {"sample_rate": "16000"} if is_in_metadata else {}
    found = heard(onnxrun, path, ["n"], *flags, metadata=metadata)
    np.testing.assert_allclose(found[400:-400], tone(440, 16000)[400:-400], atol=1e-3)


def test_standardizing(onnxrun):
    found = heard(onnxrun, save_wav(integers(SAMPLES, 2)), ["n"], "--standardize")
    np.testing.assert_allclose(found, (SAMPLES - SAMPLES.mean()) / SAMPLES.std(), rtol=1e-5)


def test_what_is_no_waveform_is_explained(onnxrun):
    def run(path, shape=("n",)):
        return onnxrun("run", echo_model(port("x", list(shape))), "-i", path)

    assert_refused(run(save_wav(bytes(8)), [1, 80, 3000]), "a waveform of 1 channel cannot fill")
    assert_refused(run(save_wav(bytes(8), size=100)), "truncated")
    assert_refused(run(save_wav(bytes(8), coding=2)), "coding 2", "PCM")
    assert_refused(run(save_wav(bytes(8), channels=0)), "make no sense")
    Path("song.mp3").write_bytes(b"ID3" + bytes(20))
    assert_refused(run("song.mp3"), "not a WAV file", "ffmpeg")


def test_an_output_is_written_as_wav(onnxrun):
    arguments = ["run", echo_model(port("x", [1, 1, 2, 3])), "-i", "x=0,0.5,2;-0.25,-3,nan"]
    assert_refused(onnxrun(*arguments, "-o", "out.wav"), "--sample-rate")
    succeeded(onnxrun(*arguments, "-o", "out.wav", "--sample-rate", 22050))
    with wave.open("out.wav") as file:
        assert file.getparams()[:4] == (2, 2, 22050, 3)
        frames = np.frombuffer(file.readframes(3), "<i2")
    assert frames.tolist() == [0, -8192, 16384, -32768, 32767, 0]
