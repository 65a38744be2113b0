include tests/cuda/standins/Makefile.inc

cuda_tests = \
	tests/api/exports.c \
	tests/cuda/device_scene.c \
	tests/cuda/test_api.c \
	tests/cuda/test_kernels.c \
	tests/train/sketch.c
