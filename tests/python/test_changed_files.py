"""Whatever happens to a file that is in use, the result is the old one or an error that says so."""

import gzip
import os
import resource
import shutil
import threading

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import onnxrun

ROWS, WIDTH = 8192, 256
CHANGED = "changed after it was opened"


def weights(seed):
    """Small whole numbers, so that every order of summing gives the same bits."""
    random = np.random.default_rng(seed)
    shapes = {"table": (ROWS, WIDTH), "first": (WIDTH, 2048), "second": (WIDTH, 2048)}
    return {name: np.float32(random.integers(-3, 4, shape)) for name, shape in shapes.items()}


OLD, NEW = weights(0), weights(1)


def write_model(folder, values, layout="inside", nodes=None):
    """Returns the model's path, and that of the file with its weights."""
    nodes = nodes or [
        helper.make_node("Gather", ["table", "ids"], ["rows"]),
        helper.make_node("MatMul", ["rows", "first"], ["y"], name="layer"),
        helper.make_node("MatMul", ["rows", "second"], ["other"]),
    ]
    tensors = [numpy_helper.from_array(array, name) for name, array in values.items()]
    if layout == "constants":
        nodes = [helper.make_node("Constant", [], [t.name], value=t) for t in tensors] + nodes
        tensors = []
    ids = helper.make_tensor_value_info("ids", TensorProto.INT64, ["n"])
    y = helper.make_tensor_value_info("y", TensorProto.FLOAT, None)
    proto = helper.make_model(
        helper.make_graph(nodes, "embedding", [ids], [y], tensors),
        opset_imports=[helper.make_opsetid("", 18)],
    )
    folder.mkdir()
    path = folder / "model.onnx"
    onnx.save(proto, path, save_as_external_data=layout == "external", location="weights.bin")
    return path, folder / "weights.bin" if layout == "external" else path


def write_in_place(source, target):
    with target.open("r+b") as stream:
        stream.write(source.read_bytes())


def write_and_restore_the_time(source, target):
    before = target.stat()
    write_in_place(source, target)
    os.utime(target, ns=(before.st_atime_ns, before.st_mtime_ns))


def move_twice(_, target):
    target.rename(target.with_suffix(".old")).rename(target.with_suffix(".older"))


HARMFUL = {
    "copy": shutil.copyfile,
    "truncate": lambda _, target: os.truncate(target, 100),
    "in_place": write_in_place,
    "same_time": write_and_restore_the_time,
}
HARMLESS = {
    "rename_over": os.replace,
    "delete": lambda _, target: target.unlink(),
    "move": move_twice,
    "link": lambda _, target: os.link(target, target.with_suffix(".link")),
    "chmod": lambda _, target: target.chmod(0o400),
}


@pytest.fixture(params=["inside", "external", "constants"])
def files(request, tmp_path):
    """A model, the file of its weights, and another of the same size."""
    path, target = write_model(tmp_path / "old", OLD, request.param)
    return path, target, write_model(tmp_path / "new", NEW, request.param)[1]


def assert_old(model, ids, output="y"):
    weight = OLD["first" if output == "y" else "second"]
    result = model.run({"ids": np.int64(ids)}, [output])[output]
    np.testing.assert_array_equal(result, OLD["table"][ids] @ weight)


def assert_refused(model, target, ids, output="y"):
    for _ in range(2):
        with pytest.raises(onnxrun.FileError, match=f"{target} {CHANGED}"):
            model.run({"ids": np.int64(ids)}, [output])


@pytest.mark.parametrize("change", HARMFUL)
def test_a_change_before_the_first_run_is_an_error(files, change):
    path, target, other = files
    model = onnxrun.Model(path)
    HARMFUL[change](other, target)
    assert_refused(model, target, [1, 2])


@pytest.mark.parametrize("change", HARMFUL)
def test_a_change_between_runs_spares_what_was_read_and_refuses_the_rest(files, change):
    path, target, other = files
    model = onnxrun.Model(path)
    assert_old(model, [1, -2])
    HARMFUL[change](other, target)
    assert_refused(model, target, [1, 4000])
    assert_refused(model, target, [1, -2], "other")
    assert_old(model, [ROWS - 2, 1])


@pytest.mark.parametrize("change", HARMFUL)
def test_a_model_that_has_used_much_of_its_table_keeps_all_of_it(files, change):
    path, target, other = files
    model = onnxrun.Model(path)
    assert_old(model, range(0, ROWS, 32))
    HARMFUL[change](other, target)
    assert_old(model, range(1, ROWS, 7))


@pytest.mark.parametrize("change", HARMLESS)
def test_a_change_to_the_name_or_mode_disturbs_nothing(files, change):
    path, target, other = files
    model = onnxrun.Model(path)
    assert_old(model, [1, 2])
    HARMLESS[change](other, target)
    assert_old(model, [4000, 5000])
    assert_old(model, [6000, 7000], "other")


def test_runs_beside_a_writer_never_see_its_bytes(tmp_path):
    path, _ = write_model(tmp_path / "old", OLD)
    other, _ = write_model(tmp_path / "new", NEW)
    original = path.read_bytes()
    errors = []
    for delay in range(20):
        path.write_bytes(original)
        model = onnxrun.Model(path)
        writer = threading.Timer(delay / 2000, shutil.copyfile, (other, path))
        writer.start()
        try:
            for row in range(0, ROWS, 256):
                assert_old(model, [row, row + 1])
        except onnxrun.FileError as error:
            errors.append(str(error))
        writer.join()
    assert all(CHANGED in error for error in errors)


def test_the_child_of_a_fork_reads_and_notices_as_its_parent_does(python, tmp_path):
    path, _ = write_model(tmp_path / "old", OLD)
    source = """
        import os, sys, numpy as np, onnxrun
        model = onnxrun.Model(sys.argv[1])
        model.run({"ids": np.int64([1, 2])})
        if os.fork() == 0:
            print(model.run({"ids": np.int64([4000, 2])})["y"][0, 0])
            os.truncate(sys.argv[1], 0)
            model.run({"ids": np.int64([5000, 2])})
        os.wait()
    """
    result = python(source, path)
    assert float(result.stdout) == OLD["table"][4000] @ OLD["first"][:, 0]
    assert CHANGED in result.stderr


@pytest.mark.parametrize("view", ["Transpose", "Slice"])
def test_a_table_is_gathered_through_a_view(tmp_path, view):
    values = {"table": OLD["table"], "last": np.int64([-1]), "end": np.int64([-ROWS - 1])}
    operands = ["table"] if view == "Transpose" else ["table", "last", "end", "", "last"]
    nodes = [
        helper.make_node(view, operands, ["turned"]),
        helper.make_node("Gather", ["turned", "ids"], ["y"], axis=int(view == "Transpose")),
    ]
    model = onnxrun.Model(write_model(tmp_path / "old", values, nodes=nodes)[0])
    ids = np.int64([0, -1, 4097])
    wanted = OLD["table"].T[:, ids] if view == "Transpose" else OLD["table"][::-1][ids]
    np.testing.assert_array_equal(model.run({"ids": ids})["y"], wanted)
    with pytest.raises(onnxrun.InputError, match="out of range"):
        model.run({"ids": np.int64([0, ROWS, 1])})


def test_a_large_compressed_model_keeps_its_weights(tmp_path):
    path, _ = write_model(tmp_path / "old", OLD)
    path.write_bytes(gzip.compress(path.read_bytes(), 1))
    assert path.stat().st_size > 2**20
    model = onnxrun.Model(path)
    os.truncate(path, 0)
    assert_old(model, [1, 4000])


def test_a_file_for_each_weight_does_not_use_up_the_descriptors(tmp_path):
    in_use = max(map(int, os.listdir("/proc/self/fd"))) + 1
    values = {f"w{i}": np.full(2**18 + 1, i, np.float32) for i in range(in_use + 12)}
    nodes = [helper.make_node("Sum", list(values), ["y"])]
    path, _ = write_model(tmp_path / "old", values, nodes=nodes)
    onnx.save(onnx.load(path), path, save_as_external_data=True, all_tensors_to_one_file=False)
    usual = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (in_use + 8, usual[1]))
    try:
        model = onnxrun.Model(path)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, usual)
    np.testing.assert_array_equal(model.run({"ids": np.int64([0])})["y"], sum(values.values()))
