## The sources and headers of runtime/, one a line, as paths from the root.
runtime_sources = \
	runtime/backend.h \
	runtime/evaluate.h \
	runtime/kernel.h \
	runtime/trace.h
