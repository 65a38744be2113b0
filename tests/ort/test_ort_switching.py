"""Standing in for the onnxruntime package, each case in a new interpreter."""

import subprocess
import sys
import textwrap

import pytest

SWITCH = 'import sys, onnxrun.ort\nsys.modules["onnxruntime"] = onnxrun.ort\n'
# As if only onnxrun and what it needs were installed.
HIDE_OTHERS = """
import importlib.machinery, sys
find = importlib.machinery.PathFinder.find_spec
importlib.machinery.PathFinder.find_spec = (
    lambda name, *rest: None if name in ("onnx", "onnxruntime") else find(name, *rest)
)
"""


@pytest.fixture
def python(tmp_path):
    def run(*arguments):
        command = [sys.executable, *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    return run


@pytest.fixture
def check(python):
    """Runs source text after the switch, and makes sure that ONNX Runtime was never loaded."""

    def run(source, before=""):
        after = 'assert "onnxruntime_pybind11_state" not in open("/proc/self/maps").read()'
        result = python("-c", f"{before}{SWITCH}{textwrap.dedent(source)}\n{after}")
        assert result.returncode == 0, result.stderr

    return run


@pytest.mark.parametrize("before", ["", HIDE_OTHERS], ids=["installed", "absent"])
def test_every_path_leads_to_the_same_classes(check, before):
    source = """
        import importlib.util
        own = onnxrun.ort.capi.onnxruntime_pybind11_state
        import onnxruntime.capi.onnxruntime_pybind11_state as state
        from onnxruntime.capi import _pybind_state
        from onnxruntime.capi._pybind_state import Fail, get_available_providers
        from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession
        import onnxruntime

        assert Fail is own.Fail is state.Fail is _pybind_state.Fail
        assert onnxruntime.capi.onnxruntime_pybind11_state.InvalidArgument is own.InvalidArgument
        assert InferenceSession is onnxrun.ort.InferenceSession
        assert get_available_providers is onnxruntime.get_available_providers
        assert importlib.util.find_spec("onnxruntime")
        assert tuple(map(int, onnxruntime.__version__.split("."))) >= (1, 32, 0)
        assert not {"onnx", "ml_dtypes"} & set(sys.modules)
    """
    check(source, before)


def test_without_onnx_declarations_stand_and_initializers_are_refused(check, parse, tmp_path):
    model = parse("g(float[2] x) => (float[?] y) <float[2] w = {1, 2}> { y = Add(x, w) }")
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    source = """
        import numpy as np, onnxruntime as ort, pytest

        assert ort.InferenceSession("model.onnx").get_outputs()[0].shape == [None]
        options = ort.SessionOptions()
        options.add_initializer("w", ort.OrtValue.ortvalue_from_numpy(np.float32([3, 4])))
        with pytest.raises(ort.capi._pybind_state.NotImplemented, match="pip install onnx"):
            ort.InferenceSession("model.onnx", options)
    """
    check(source, HIDE_OTHERS)


def test_onnx_runtimes_quantizer_calibrates_on_onnxrun(check, parse, tmp_path):
    graph = "g(float[1, 2] x) => (float[1, 1] y) <float[2, 1] w = {1, 2}> { y = MatMul(x, w) }"
    (tmp_path / "model.onnx").write_bytes(parse(graph).SerializeToString())
    check("""
        import types, numpy as np, onnxruntime
        from onnxruntime.quantization import quantize_static

        feeds = iter([{"x": np.float32([[3, 4]])}])
        reader = types.SimpleNamespace(get_next=lambda: next(feeds, None))
        quantize_static("model.onnx", "int8.onnx", reader)
        (y,) = onnxruntime.InferenceSession("int8.onnx").run(None, {"x": np.float32([[1, 2]])})
        assert 0 < abs(y.item() - 5) < 0.1
    """)


@pytest.mark.parametrize("program", [["folder/program.py"], ["-m", "folder.program"]])
def test_the_launcher_runs_a_program_unchanged(python, tmp_path, program):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/program.py").write_text(
        "import sys, onnxruntime\nprint(__name__, onnxruntime.__name__, sys.argv[1:])\nsys.exit(7)"
    )
    result = python("-m", "onnxrun.ort", *program, "--help", "b")
    assert (result.returncode, result.stdout) == (7, "__main__ onnxrun.ort ['--help', 'b']\n")


def test_the_launcher_names_a_missing_script(python):
    result = python("-m", "onnxrun.ort", "missing.py")
    assert result.returncode == 2 and "there is no file missing.py" in result.stderr
