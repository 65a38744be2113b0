import pytest
from data_faults import FAULTS, assert_division_has_no_trap, assert_second_run_is_refused


@pytest.mark.parametrize("name", FAULTS)
def test_a_faulty_index_or_size_is_refused(onnxrun, tmp_path, name):
    assert_second_run_is_refused(onnxrun, tmp_path, name)


@pytest.mark.parametrize("dtype", ["int8", "int32", "int64", "uint64"])
def test_integer_division_by_zero_gives_zero(onnxrun, tmp_path, dtype):
    assert_division_has_no_trap(onnxrun, tmp_path, dtype)
