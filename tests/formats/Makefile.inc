## The unit tests of formats/ and their helpers, one file a line, as paths from the root.
formats_tests = \
	tests/formats/image/test_image.c \
	tests/formats/samples.c \
	tests/formats/samples.h \
	tests/formats/tensor/test_idx.c \
	tests/formats/tensor/test_npy.c \
	tests/formats/tensor/test_npz.c \
	tests/formats/test_files.c \
	tests/formats/test_gzip.c \
	tests/formats/test_tokenizer.c \
	tests/formats/test_utf8.c
