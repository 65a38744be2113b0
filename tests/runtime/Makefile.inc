## The unit tests of runtime/ and their helpers, one file a line, as paths from the root.
runtime_tests = \
	tests/runtime/compile/test_narrowing.c \
	tests/runtime/compile/test_updates.c \
	tests/runtime/execute/test_arena_planner.c \
	tests/runtime/execute/test_host_step.c \
	tests/runtime/execute/test_session.c \
	tests/runtime/random_graphs.c \
	tests/runtime/random_graphs.h \
	tests/runtime/test_random_graphs.c
