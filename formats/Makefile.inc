## The sources and headers of formats/, one a line, as paths from the root.
formats_sources = \
	formats/gzip.c \
	formats/gzip.h \
	formats/output_file.c \
	formats/output_file.h
