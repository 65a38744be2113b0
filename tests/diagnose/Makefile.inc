## The unit tests of diagnose/ and their helpers, one file a line, as paths from the root.
diagnose_tests = \
	tests/diagnose/test_gradient_check.c
