## These hold for any back end.
backend_tests = \
	tests/kernels/conv/test_convolution.c \
	tests/kernels/conv/test_pooling.c \
	tests/kernels/conv/windows.c \
	tests/kernels/conv/windows.h \
	tests/kernels/data/elements.h \
	tests/kernels/data/test_movement.c \
	tests/kernels/data/test_ordering.c \
	tests/kernels/data/test_reduction.c \
	tests/kernels/fixture.c \
	tests/kernels/fixture.h \
	tests/kernels/gemm/cases.c \
	tests/kernels/gemm/cases.h \
	tests/kernels/gemm/test_dense_gradient.c \
	tests/kernels/gemm/test_matmul.c \
	tests/kernels/math/test_fourier.c \
	tests/kernels/math/test_linear_algebra.c \
	tests/kernels/nn/test_attention.c \
	tests/kernels/nn/test_gradients.c \
	tests/kernels/nn/test_normalization.c \
	tests/kernels/nn/test_recurrent.c \
	tests/kernels/pointwise/test_convert.c \
	tests/kernels/pointwise/test_pointwise.c \
	tests/kernels/test_host_call.c \
	tests/kernels/vision/test_resampling.c

kernels_tests = $(backend_tests) \
	tests/kernels/conv/test_planar_convolution.c \
	tests/kernels/conv/test_winograd_outliers.c \
	tests/kernels/data/test_scan.c \
	tests/kernels/gemm/test_block_quantized.c \
	tests/kernels/gemm/test_expert_matmul.c \
	tests/kernels/gemm/test_gemv.c \
	tests/kernels/gemm/test_int8.c \
	tests/kernels/gemm/test_rounded.c \
	tests/kernels/gemm/test_types.c \
	tests/kernels/pointwise/test_expansions.c \
	tests/kernels/pointwise/test_lanes.c \
	tests/kernels/test_backend.c \
	tests/kernels/test_coverage.c
