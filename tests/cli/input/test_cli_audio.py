"""Audio files, in and out."""

import struct
import wave
from pathlib import Path

import numpy as np
import pytest
from cli_support import (
    assert_refused,
    assert_same,
    echo_model,
    outputs_of,
    port,
    report,
    save_npy,
    succeeded,
)

SAMPLES = np.array([0, 0.5, -0.25, -1], np.float32)
GUID_TAIL = bytes.fromhex("000000001000800000aa00389b71")


def chunk(name, payload, size=None):
    stated = len(payload) if size is None else size
    return name + struct.pack("<I", stated) + payload + b"\0" * (len(payload) % 2)


def save_wav(data, bits=16, coding=1, channels=1, rate=16000, extensible=False, size=None):
    frame = channels * bits // 8
    fields = (0xFFFE if extensible else coding, channels, rate, rate * frame, frame, bits)
    extension = struct.pack("<HHIH", 22, bits, 0, coding) + GUID_TAIL if extensible else b""
    chunks = [
        chunk(b"LIST", b"odd"),
        chunk(b"fmt ", struct.pack("<HHIIHH", *fields) + extension),
        chunk(b"data", data, size),
    ]
    Path("audio.wav").write_bytes(chunk(b"RIFF", b"WAVE" + b"".join(chunks)))
    return "audio.wav"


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
        {"data": integers(SAMPLES, 2), "size": 0x7FFFF000},
        {"data": integers(SAMPLES, 2), "size": 0},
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
    assert_refused(run(save_wav(bytes(8), coding=2)), "coding")
    assert_refused(run(save_wav(bytes(8), channels=0)), "damaged")
    Path("song.m4a").write_bytes(b"\0\0\0\x1cftypM4A " + bytes(20))
    assert_refused(run("song.m4a"), "not WAV, FLAC", "ffmpeg")


def test_an_output_is_written_as_wav(onnxrun):
    arguments = ["run", echo_model(port("x", [1, 1, 2, 3])), "-i", "x=0,0.5,2;-0.25,-3,nan"]
    assert_refused(onnxrun(*arguments, "-o", "out.wav"), "--sample-rate")
    succeeded(onnxrun(*arguments, "-o", "out.wav", "--sample-rate", 22050))
    with wave.open("out.wav") as file:
        assert file.getparams()[:4] == (2, 2, 22050, 3)
        frames = np.frombuffer(file.readframes(3), "<i2")
    assert frames.tolist() == [0, -8192, 16384, -32768, 32767, 0]


def rf64(size):
    rest = Path(save_wav(integers(SAMPLES, 2), size=0xFFFFFFFF)).read_bytes()
    rest = rest[rest.index(b"fmt ") :]
    sizes = chunk(b"ds64", struct.pack("<3QI", size and len(rest) + 40, size, size // 2, 0))
    return chunk(b"RF64", b"WAVE" + sizes + rest, 0xFFFFFFFF)


def aiff(size):
    common = struct.pack(">4sIHIH", b"COMM", 18, 1, 4, 16) + bytes.fromhex("400cfa00000000000000")
    samples = struct.pack(">4sI8x", b"SSND", size and size + 8) + big_endian_samples()
    return struct.pack(">4sI4s", b"FORM", size and 54, b"AIFF") + common + samples


def au(size):
    return struct.pack(">4s5I", b".snd", 24, size or 0xFFFFFFFF, 3, 16000, 1) + big_endian_samples()


def big_endian_samples():
    return (SAMPLES * 32768).astype(">i2").tobytes()


@pytest.mark.parametrize("container", [rf64, aiff, au])
def test_other_containers_whole_streamed_and_truncated(onnxrun, container):
    path = Path(f"audio.{container.__name__}")
    for size in (8, 0):
        path.write_bytes(container(size))
        assert_same(heard(onnxrun, path, ["n"]), SAMPLES)
    path.write_bytes(container(8)[:-2])
    assert_refused(onnxrun("run", "model.onnx", "-i", path), "truncated")


def test_a_file_with_no_samples_is_not_silence(onnxrun):
    line = ["run", echo_model(port("x", [1, 100])), "-i", "audio.wav"]
    header = Path(save_wav(b"")).read_bytes()
    for contents, cause in [
        (header, "no samples"),
        (header + chunk(b"LIST", b"INFO" + chunk(b"INAM", b"title\0")), "no samples"),
        (Path(save_wav(b"", size=0xFFFFFFFF)).read_bytes(), "no samples"),
        (b"", "empty"),
    ]:
        Path("audio.wav").write_bytes(contents)
        assert_refused(onnxrun(*line), cause)


def test_streamed_silence_is_not_taken_for_an_empty_file(onnxrun):
    assert_same(heard(onnxrun, save_wav(bytes(16), size=0), ["n"]), np.zeros(8, np.float32))


TONES = np.rint(8192 * np.sin(np.outer([0.05, 0.08], np.arange(48000)))).astype("f4") / 32768
SIGNATURES = {"flac": b"fLaC", "ogg": b"OggS", "opus": b"OggS", "mp3": b"\xff"}


def encode(onnxrun, path):
    line = ["run", echo_model(port("x", [2, "n"])), "-i", save_npy("tones.npy", TONES)]
    succeeded(onnxrun(*line, "-o", path, "--sample-rate", 48000))
    return Path(path).read_bytes()


@pytest.mark.parametrize("extension", SIGNATURES)
def test_compressed_formats_are_written_and_read(onnxrun, extension):
    contents = encode(onnxrun, f"tones.{extension}")
    assert contents.startswith(SIGNATURES[extension])
    found = heard(onnxrun, f"tones.{extension}", [2, "n"])
    assert found.shape == TONES.shape
    assert np.abs(found - TONES).mean() <= (0 if extension == "flac" else 0.01)

    Path(f"cut.{extension}").write_bytes(contents[: len(contents) * 3 // 4])
    assert_refused(onnxrun("run", "model.onnx", "-i", f"cut.{extension}"), "truncated")


def test_an_mp3_that_states_no_length_is_read_to_its_end(onnxrun):
    contents = encode(onnxrun, "tones.mp3")
    assert b"Xing" in contents
    Path("streamed").write_bytes(
        b"ID3\3\0\0\0\0\0\x10" + bytes(16) + contents.replace(b"Xing", bytes(4))
    )
    frames = heard(onnxrun, "streamed", [2, "n"]).shape[1]
    # Nothing then says how much the encoder added, which is less than four of its frames.
    assert 48000 <= frames < 48000 + 4 * 1152


def test_a_chain_of_ogg_streams_is_not_cut_to_its_first(onnxrun):
    Path("chain.ogg").write_bytes(encode(onnxrun, "a.ogg") + encode(onnxrun, "b.ogg"))
    assert_refused(onnxrun("run", "model.onnx", "-i", "chain.ogg"), "several streams")


def test_a_rate_that_the_format_lacks_leaves_no_file(onnxrun):
    line = ["run", echo_model(port("x", [3])), "-i", "0,0.5,0", "--sample-rate", 22050]
    assert_refused(onnxrun(*line, "-o", "out.opus"), "out.opus", "48000")
    assert not Path("out.opus").exists()


@pytest.mark.parametrize("extension", SIGNATURES)
def test_a_format_is_known_by_its_contents_on_standard_input(onnxrun, extension):
    encode(onnxrun, f"tones.{extension}")
    with Path(f"tones.{extension}").open("rb") as stream:
        result = onnxrun("run", "model.onnx", "-i", "-", "--json", stdin=stream)
    assert report(result)["outputs"][0]["shape"] == [2, 48000]


def test_a_folder_of_audio_runs_each_file_and_passes_over_the_bad(onnxrun):
    Path("album").mkdir()
    Path("album/cover.jpg").touch()
    for name, data in {
        "1": integers(SAMPLES, 2),
        "2": bytes(22),
        "3": integers(SAMPLES[1:], 2),
    }.items():
        Path(save_wav(data)).rename(f"album/{name}.wav")
    line = ["run", echo_model(port("x", ["batch", 10])), "-i", "album", "--sample-rate", 16000]
    result = onnxrun(*line, "-o", "out.npy", "--json")
    assert [entry["file"] for entry in report(result, 2)["audio"]] == ["album/1.wav", "album/3.wav"]
    assert "album/2.wav: it has 11 samples" in result.stderr
    assert_same(
        np.load("out.npy"), np.stack([np.pad(SAMPLES, (0, 6)), np.pad(SAMPLES[1:], (0, 7))])
    )
    assert_refused(onnxrun(*line, "-o", "out.wav"), "one waveform")
