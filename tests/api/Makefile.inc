## The unit tests of api/ and their helpers, one file a line, as paths from the root.
api_tests = \
	tests/api/exports.c \
	tests/api/exports.h \
	tests/api/formulas.c \
	tests/api/formulas.h \
	tests/api/test_data.c
