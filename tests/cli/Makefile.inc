## The program again, with faults for `validate` to find and to survive, and a gauge of its heap.
EXTRA_PROGRAMS += tests/onnxrun-faulty
tests_onnxrun_faulty_SOURCES = $(onnxrun_SOURCES) tests/cli/heap_gauge.c tests/cli/planted_faults.c
nodist_tests_onnxrun_faulty_SOURCES = $(nodist_onnxrun_SOURCES)
tests_onnxrun_faulty_LDADD = libinternal.la $(library_libs)
tests_onnxrun_faulty_LDFLAGS = \
	-Wl,--wrap=lower_softmax,--wrap=epilogue_finish,--wrap=onr_context_run \
	-Wl,--wrap=onr_trainer_fit,--wrap=setitimer
