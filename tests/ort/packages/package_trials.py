"""A typical use of each package. A trial sets it up, and returns a call that gives its results.

Run as a program, this does one trial on one engine, and pickles the results and times.
"""

import pickle
import sys
import time
from pathlib import Path

import numpy as np

SENTENCES = [
    "The ferry leaves the harbour at nine, weather permitting.",
    "Alexa, set a timer for ten minutes.",
    "A compiler turns a graph of operators into a short list of kernels, and then runs them.",
    "Rain is likely tomorrow.",
]
TRIALS = {}


def trial(name, tolerance=1e-4):
    """Numbers may differ by `tolerance` times the largest in their array, and text not at all."""

    def add(function):
        TRIALS[name] = function, tolerance
        return function

    return add


@trial("piper-tts", tolerance=1e-3)
def piper_tts(folder):
    from piper import PiperVoice, SynthesisConfig

    voice = PiperVoice.load(folder / "piper.onnx")
    config = SynthesisConfig(noise_scale=0, noise_w_scale=0)
    return lambda: [
        part.audio_float_array for part in voice.synthesize(" ".join(SENTENCES), config)
    ]


@trial("kokoro-onnx")
def kokoro_onnx(folder):
    from kokoro_onnx import Kokoro

    kokoro = Kokoro(str(folder / "kokoro.onnx"), str(folder / "voices.npz"))

    # The waveform amplifies rounding without bound (docs/conformance.md). Its length does not.
    return lambda: [str(kokoro.create(SENTENCES[3], "made_up", trim=False)[0].shape)]


@trial("fastembed")
def fastembed(folder):
    from fastembed import TextEmbedding

    name = "sentence-transformers/all-MiniLM-L6-v2"
    model = TextEmbedding(name, specific_model_path=str(folder / "onnx"))
    return lambda: list(model.embed(SENTENCES * 4))


@trial("chromadb")
def chromadb(folder):
    from chromadb.utils.embedding_functions import ONNXMiniLM_L6_V2

    embed = ONNXMiniLM_L6_V2()
    embed.DOWNLOAD_PATH = folder
    return lambda: embed(SENTENCES)


@trial("faster-whisper")
def faster_whisper(folder):
    from faster_whisper.vad import get_speech_timestamps, get_vad_model

    audio = np.tile(np.load(folder / "speech.npy"), 4)

    def detect():
        spans = [list(span.values()) for span in get_speech_timestamps(audio)]
        return [str(spans), get_vad_model()(audio[: 512 * 100])]

    return detect


@trial("openwakeword")
def openwakeword(folder):
    from openwakeword import Model

    model = Model(vad_threshold=0.5)
    audio = (np.load(folder / "speech.npy") * 32767).astype(np.int16)
    return lambda: [np.array([list(frame.values()) for frame in model.predict_clip(audio)], float)]


# On the Whisper features, ONNX Runtime is 1.3e-3 from the package's NumPy code, and onnxrun 5e-6.
@trial("onnx-asr", tolerance=3e-3)
def onnx_asr(folder):
    from onnx_asr.preprocessors.preprocessor import OnnxPreprocessor
    from onnx_asr.preprocessors.resampler import Resampler

    audio = np.load(folder / "speech.npy")[None]
    lengths = np.array([audio.size])
    resample = Resampler(16_000, {})
    extractors = [OnnxPreprocessor(name, {}) for name in ("nemo128", "whisper80", "kaldi")]
    return lambda: [
        resample(audio, lengths, 22_050)[0],
        *(extract(audio, lengths)[0] for extract in extractors),
    ]


@trial("rapidocr")
def rapidocr(folder):
    from rapidocr import RapidOCR

    read = RapidOCR()

    def read_page():
        page = read(folder / "page.png")
        return [*page.txts, page.boxes, np.array(page.scores)]

    return read_page


@trial("ddddocr")
def ddddocr(folder):
    from ddddocr import DdddOcr

    reader, image = DdddOcr(show_ad=False), (folder / "word.png").read_bytes()
    return lambda: [reader.classification(image)]


@trial("magika")
def magika(folder):
    from magika import Magika

    identifier = Magika()
    paths = [Path(__file__), folder / "page.png", *sorted((folder / "onnx").glob("*.json"))]

    def identify():
        found = identifier.identify_paths(paths)
        return [*(str(item.output.label) for item in found), np.array([x.score for x in found])]

    return identify


@trial("nudenet")
def nudenet(folder):
    from nudenet import NudeDetector

    detector = NudeDetector()
    # It finds nothing on a page of text, so its network's raw output is compared too.
    noise = {"images": np.random.default_rng(0).random((1, 3, 320, 320), np.float32)}
    return lambda: [
        str(detector.detect(str(folder / "page.png"))),
        *detector.onnx_session.run(None, noise),
    ]


def main(name, engine, folder, repeats):
    # openwakeword fills its first buffer from this generator.
    np.random.seed(0)
    start = time.perf_counter()
    if engine == "onnxrun":
        import onnxrun.ort

        sys.modules["onnxruntime"] = onnxrun.ort
    call = TRIALS[name][0](folder)
    results = call()
    times = [time.perf_counter() - start]
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    if engine == "onnxrun":
        assert "onnxruntime_pybind11_state" not in Path("/proc/self/maps").read_text()
    (folder / f"{engine}.pickle").write_bytes(pickle.dumps((results, times[0], min(times[1:]))))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], Path(sys.argv[3]), int(sys.argv[4]))
