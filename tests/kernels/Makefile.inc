## These hold for any back end.
scene_tests = \
	tests/kernels/scene.c \
	tests/kernels/scene.h \
	tests/kernels/test_dense_gradient.c \
	tests/kernels/test_fourier.c \
	tests/kernels/test_host_call.c \
	tests/kernels/test_movement.c \
	tests/kernels/test_pointwise.c \
	tests/kernels/test_products.c \
	tests/kernels/test_recurrent.c \
	tests/kernels/test_rows.c

kernels_tests = $(scene_tests) \
	tests/kernels/test_bfloat.c \
	tests/kernels/test_blocks.c \
	tests/kernels/test_cpu.c \
	tests/kernels/test_integer.c \
	tests/kernels/test_outliers.c
