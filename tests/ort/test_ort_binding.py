"""OrtValue and IOBinding."""

import numpy as np
import pytest
from onnx import TensorProto

X = np.float32([1, 2])


def test_a_value_describes_and_shares_its_array(ort):
    array = np.int32([[1, 2, 3]])
    value = ort.OrtValue.ortvalue_from_numpy(array, "cpu", 0)
    assert (value.shape(), value.data_type(), value.element_type()) == ([1, 3], "tensor(int32)", 6)
    assert (value.device_name(), value.tensor_size_in_bytes()) == ("cpu", 12)
    assert value.data_ptr() == array.ctypes.data
    assert value.has_value() and value.is_tensor()
    assert not value.is_tensor_sequence() and not value.is_sparse_tensor()
    value.update_inplace(np.int32([[4, 5, 6]]))
    assert array.tolist() == np.asarray(value).tolist() == [[4, 5, 6]]
    with pytest.raises(RuntimeError):
        value.update_inplace(np.int32([1]))


def test_values_come_from_shapes_bits_and_dlpack(ort):
    for kind in (np.float16, TensorProto.FLOAT16):
        value = ort.OrtValue.ortvalue_from_shape_and_type([2, 3], kind)
        assert (value.numpy().shape, value.numpy().dtype) == ((2, 3), np.float16)
    bits = np.uint16([0x3C00])
    value = ort.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, TensorProto.FLOAT16)
    assert value.numpy().tolist() == [1]
    for source in (X.copy(), X.copy().__dlpack__()):
        assert np.from_dlpack(ort.OrtValue.from_dlpack(source)).tolist() == [1, 2]


def test_packed_types_are_refused(ours):
    with pytest.raises(ours.capi._pybind_state.NotImplemented, match="packed int4"):
        ours.OrtValue.ortvalue_from_shape_and_type([2], TensorProto.INT4)


def test_values_pass_from_run_to_run(ort, load):
    start = {"x": ort.OrtValue.ortvalue_from_numpy(X)}
    first = load("g(float[2] x) => (seq(float[2]) s) { s = SequenceConstruct(x, x) }")
    second = load("g(seq(float[2]) s) => (float[4] y) { y = ConcatFromSequence<axis = 0>(s) }")
    (sequence,) = first.run_with_ort_values(None, start)
    assert sequence.is_tensor_sequence() and sequence.data_type() == "seq(tensor(float))"
    assert second.run_with_ort_values(["y"], {"s": sequence})[0].numpy().tolist() == [1, 2, 1, 2]


def test_runs_read_and_write_bound_memory(ort, session):
    x, y, z = X.copy(), np.zeros_like(X), ort.OrtValue.ortvalue_from_shape_and_type([2], np.float32)
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_ortvalue_output("z", z)
    binding.bind_output("y", "cpu", 0, TensorProto.FLOAT, [2], buffer_ptr=y.ctypes.data)
    for scale in (1, 3):
        x[:] = scale * X
        binding.synchronize_inputs()
        session.run_with_iobinding(binding, ort.RunOptions())
        binding.synchronize_outputs()
        assert (z.numpy().tolist(), y.tolist()) == (list(x * x), list(-x))
    assert [value.data_ptr() for value in binding.get_outputs()] == [z.data_ptr(), y.ctypes.data]


def test_an_allocated_output_is_written_over_until_it_is_bound_again(ort, session):
    binding = ort.IOBinding(session)

    def run(x):
        binding.bind_cpu_input("x", x)
        session.run_with_iobinding(binding)
        return binding.get_outputs()[0]

    binding.bind_output("y")
    first, (copy,) = run(X), binding.copy_outputs_to_cpu()
    run(2 * X)
    assert (first.numpy().tolist(), copy.tolist()) == ([-2, -4], [-1, -2])
    with pytest.raises(RuntimeError):
        run(X[:1])
    binding.bind_output("y")
    assert run(X[:1]).numpy().tolist() == [-1]


def test_an_output_can_be_the_next_input(ort, load):
    session = load("g(float[N] past) => (float[M] now) { now = Concat<axis = 0>(past, past) }")
    binding, state = session.io_binding(), ort.OrtValue.ortvalue_from_numpy(X)
    for _ in range(3):
        binding.bind_ortvalue_input("past", state)
        binding.bind_output("now")
        session.run_with_iobinding(binding)
        (state,) = binding.get_outputs()
    assert state.numpy().tolist() == [1, 2] * 8


def test_an_incomplete_binding_is_a_runtime_error(session):
    binding = session.io_binding()
    with pytest.raises(RuntimeError, match="unknown"):
        binding.bind_cpu_input("unknown", X)
    for clear in (binding.clear_binding_inputs, binding.clear_binding_outputs):
        binding.bind_cpu_input("x", X)
        binding.bind_output("y")
        clear()
        with pytest.raises(RuntimeError, match="Error in execution"):
            session.run_with_iobinding(binding)
