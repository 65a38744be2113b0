## The sources and headers of engine/, one a line, as paths from the root.
engine_sources = \
	engine/context.c \
	engine/descriptions.c \
	engine/devices.c \
	engine/inputs.c \
	engine/inputs.h \
	engine/lazy/expression.c \
	engine/lazy/expression.h \
	engine/lazy/graph.h \
	engine/lazy/replay.c \
	engine/model.c \
	engine/model.h \
	engine/options.c \
	engine/state.c \
	engine/state.h
