## The unit tests of base/ and their helpers, one file a line, as paths from the root.
base_tests = \
	tests/base/os/test_cpu.c \
	tests/base/os/test_output_file.c \
	tests/base/tensor/test_container.c \
	tests/base/tensor/test_number_text.c \
	tests/base/tensor/test_storage.c \
	tests/base/tensor/test_strings.c \
	tests/base/tensor/test_tensor.c \
	tests/base/tensor/test_types.c \
	tests/base/test_arena.c \
	tests/base/test_pool.c \
	tests/base/test_table.c
