## The unit tests of base/ and their helpers, one file a line, as paths from the root.
base_tests = \
	tests/base/test_container.c \
	tests/base/test_cpu.c \
	tests/base/test_pool.c \
	tests/base/test_storage.c \
	tests/base/test_strings.c \
	tests/base/test_table.c \
	tests/base/test_tensor.c \
	tests/base/test_types.c
