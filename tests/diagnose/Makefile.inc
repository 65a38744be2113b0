## The unit tests of diagnose/ and their helpers, one file a line, as paths from the root.
diagnose_tests = \
	tests/diagnose/test_comparison.c \
	tests/diagnose/test_divergence.c \
	tests/diagnose/test_gradient_check.c \
	tests/diagnose/test_made_up_inputs.c
