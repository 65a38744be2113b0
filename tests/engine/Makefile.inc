## The unit tests of engine/ and their helpers, one file a line, as paths from the root.
engine_tests = \
	tests/engine/custom/operators.c \
	tests/engine/custom/operators.h \
	tests/engine/custom/test_expressions.c \
	tests/engine/custom/test_models.c \
	tests/engine/lazy/test_lazy.c \
	tests/engine/test_caching.c \
	tests/engine/test_context.c \
	tests/engine/test_last_position.c \
	tests/engine/test_output_buffers.c \
	tests/engine/test_strides.c
