## These hold for any back end.
scene_tests = \
	tests/kernels/data/test_movement.c \
	tests/kernels/gemm/test_dense_gradient.c \
	tests/kernels/gemm/test_gemm.c \
	tests/kernels/nn/test_fourier.c \
	tests/kernels/nn/test_recurrent.c \
	tests/kernels/nn/test_rows.c \
	tests/kernels/pointwise/test_pointwise.c \
	tests/kernels/scene.c \
	tests/kernels/scene.h \
	tests/kernels/test_host_call.c

kernels_tests = $(scene_tests) \
	tests/kernels/conv/test_outliers.c \
	tests/kernels/gemm/test_bf16.c \
	tests/kernels/gemm/test_block_quantized.c \
	tests/kernels/gemm/test_int8.c \
	tests/kernels/test_backend.c
