## The unit tests of runtime/ and their helpers, one file a line, as paths from the root.
runtime_tests = \
	tests/runtime/random_graphs.c \
	tests/runtime/random_graphs.h \
	tests/runtime/test_allotment.c \
	tests/runtime/test_host_step.c \
	tests/runtime/test_random_graphs.c \
	tests/runtime/test_session.c \
	tests/runtime/test_updates.c
