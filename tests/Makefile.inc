include tests/base/Makefile.inc
include tests/graph/Makefile.inc
include tests/formats/Makefile.inc
include tests/runtime/Makefile.inc
include tests/kernels/Makefile.inc
include tests/onnx/Makefile.inc
include tests/train/Makefile.inc
include tests/engine/Makefile.inc
include tests/diagnose/Makefile.inc
include tests/api/Makefile.inc
include tests/cuda/Makefile.inc
include tests/hardening/Makefile.inc

harness_sources = tests/harness.h tests/main.c

check_PROGRAMS = tests/unit
tests_unit_SOURCES = $(harness_sources) $(base_tests) $(graph_tests) $(formats_tests) \
	$(runtime_tests) $(kernels_tests) $(onnx_tests) $(train_tests) $(engine_tests) $(diagnose_tests) $(api_tests) \
	$(hardening_tests) $(oom_injection_sources) $(fuzz_targets)
tests_unit_LDADD = libinternal.la $(library_libs) $(CUNIT_LIBS)

## The kernel tests alone, linked statically so that an emulator needs no other file.
EXTRA_PROGRAMS = tests/unit-kernels
tests_unit_kernels_SOURCES = $(harness_sources) $(kernels_tests)
tests_unit_kernels_LDADD = libcore.la $(system_libs) $(CUNIT_LIBS)
tests_unit_kernels_LDFLAGS = -all-static
CLEANFILES += $(EXTRA_PROGRAMS)

include tests/cli/Makefile.inc
include tests/fuzz/Makefile.inc

## The kernel tests again, and more, on a GPU or on the stand-ins for one.
if HAVE_CUDA
EXTRA_PROGRAMS += tests/unit-cuda
tests_unit_cuda_SOURCES = $(harness_sources) $(backend_tests) $(cuda_tests)
tests_unit_cuda_LDADD = $(tests_unit_LDADD)
endif

## TESTS_MATCHING selects by suite or name; EMULATOR runs a cross-compiled program.
.PHONY: check-unit check-kernels
check-unit: $(BUILT_SOURCES)
	@$(MAKE) $(AM_MAKEFLAGS) --no-print-directory tests/unit$(EXEEXT)
	@cd $(srcdir) && $(abs_builddir)/tests/unit $(TESTS_MATCHING)

check-kernels: tests/unit-kernels$(EXEEXT)
	@$(EMULATOR) tests/unit-kernels $(TESTS_MATCHING)

check-local: tests/unit$(EXEEXT)
	@cd $(srcdir) && $(abs_builddir)/tests/unit $(TESTS_MATCHING)

installcheck-local:
	CC='$(CC) $(CFLAGS)' $(srcdir)/tests/packaging/check-installed '$(prefix)' '$(bindir)' '$(libdir)'
