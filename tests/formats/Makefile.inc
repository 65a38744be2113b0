## The unit tests of formats/ and their helpers, one file a line, as paths from the root.
formats_tests = \
	tests/formats/samples.c \
	tests/formats/samples.h \
	tests/formats/test_files.c \
	tests/formats/test_gzip.c \
	tests/formats/test_idx.c \
	tests/formats/test_image.c \
	tests/formats/test_npy.c \
	tests/formats/test_npz.c
