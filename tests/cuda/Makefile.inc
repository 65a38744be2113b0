include tests/cuda/standins/Makefile.inc

cuda_tests = \
	tests/api/exports.c \
	tests/cuda/gpu_fixture.c \
	tests/cuda/test_api.c \
	tests/cuda/test_fusion.c \
	tests/cuda/test_kernels.c \
	tests/graph/workbench.c \
	tests/runtime/random_graphs.c \
	tests/train/model_builder.c
EXTRA_DIST += tests/cuda/leaks.supp

.PHONY: gpu-check
gpu-check: all
	@$(MAKE) $(AM_MAKEFLAGS) --no-print-directory tests/unit-cuda$(EXEEXT)
	@BUILD_DIR=$(abs_builddir) $(srcdir)/scripts/pack-gpu-check
