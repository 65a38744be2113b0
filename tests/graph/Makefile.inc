## The unit tests of graph/ and their helpers, one file a line, as paths from the root.
graph_tests = \
	tests/graph/test_derivatives.c \
	tests/graph/test_dims.c \
	tests/graph/test_identity.c \
	tests/graph/test_kinks.c \
	tests/graph/test_passes.c \
	tests/graph/workbench.c \
	tests/graph/workbench.h
