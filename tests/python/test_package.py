"""Importing the package, and how it finds the library."""

import re
import shutil

import pytest

import onnxrun


def test_has_the_version_that_configure_states(root):
    assert f"AC_INIT([onnxrun], [{onnxrun.__version__}]" in (root / "configure.ac").read_text()


def test_the_docs_mention_each_public_name(root):
    page = (root / "docs/reference/python.md").read_text()
    assert [name for name in onnxrun.__all__ if name not in page] == []


def test_needs_no_variable_and_imports_no_onnx(python):
    source = "import sys, onnxrun; print(onnxrun.__version__, {'onnx', 'tqdm'} & set(sys.modules))"
    result = python(source)
    assert result.stdout.split() == [onnxrun.library_version(), "set()"], result.stderr


def test_a_chosen_library_is_the_only_one_loaded(python, build_dir, tmp_path):
    chosen = shutil.copy(build_dir / ".libs/libonnxrun.so", tmp_path)
    result = python("import onnxrun; print(open('/proc/self/maps').read())", ONNXRUN_LIBRARY=chosen)
    assert set(re.findall(r"\S*/libonnxrun\.so\S*", result.stdout)) == {chosen}


@pytest.mark.parametrize(
    ("library", "cause"), [("./absent.so", "absent.so"), ("libm.so.6", "onr_last_error")]
)
def test_a_wrong_library_is_an_import_error(python, library, cause):
    message = python("import onnxrun", ONNXRUN_LIBRARY=library).stderr.splitlines()[-1]
    assert message.startswith("ImportError: cannot load libonnxrun")
    assert cause in message
    assert "$ONNXRUN_LIBRARY" in message


def test_a_forked_child_runs_models_and_trains(python, root):
    source = """
        import os, signal, sys, numpy, onnxrun
        model = onnxrun.Model(sys.argv[1], threads=2)
        trainer = onnxrun.Trainer(model)
        inputs = {"image": numpy.ones((16, 1, 28, 28), "float32")}
        expected = model.run(inputs)["probabilities"]
        data = onnxrun.Dataset(inputs, numpy.zeros(16, "int64"))
        trainer.step(data)
        if os.fork() == 0:
            signal.alarm(30)
            print((model.run(inputs)["probabilities"] == expected).all())
            print(trainer.step(data).step)
        else:
            print(os.wait()[1])
    """
    result = python(source, root / "models/fashion/fashion-mnist.onnx")
    assert result.stdout.splitlines() == ["True", "2", "0"], result.stderr
