## The sources and headers of api/, one a line, as paths from the root.
api_sources = \
	api/context.c \
	api/descriptions.c \
	api/files.c \
	api/handles.h \
	api/inputs.c \
	api/inputs.h \
	api/model.c \
	api/options.c
