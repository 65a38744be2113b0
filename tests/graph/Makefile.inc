## The unit tests of graph/ and their helpers, one file a line, as paths from the root.
graph_tests = \
	tests/graph/autodiff/test_derivatives.c \
	tests/graph/autodiff/test_kinks.c \
	tests/graph/dims/test_dims.c \
	tests/graph/passes/test_passes.c \
	tests/graph/test_identity.c \
	tests/graph/workbench.c \
	tests/graph/workbench.h
