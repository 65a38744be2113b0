## The sources and headers of api/, one a line, as paths from the root.
api_sources = \
	api/files.c \
	api/lazy.c \
	api/lazy_builders.c
