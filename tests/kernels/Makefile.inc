## The unit tests of kernels/ and their helpers, one file a line, as paths from the root.
kernels_tests = \
	tests/kernels/scene.c \
	tests/kernels/scene.h \
	tests/kernels/test_cpu.c \
	tests/kernels/test_movement.c \
	tests/kernels/test_pointwise.c \
	tests/kernels/test_products.c \
	tests/kernels/test_rows.c
