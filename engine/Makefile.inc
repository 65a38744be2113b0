## The sources and headers of engine/, one a line, as paths from the root.
engine_sources = \
	engine/context.c \
	engine/context.h \
	engine/descriptions.c \
	engine/descriptions.h \
	engine/devices.c \
	engine/devices.h \
	engine/inputs.c \
	engine/inputs.h \
	engine/lazy/builders.c \
	engine/lazy/builders.h \
	engine/lazy/expression.c \
	engine/lazy/expression.h \
	engine/lazy/graph.c \
	engine/lazy/graph.h \
	engine/lazy/replay.c \
	engine/model.c \
	engine/model.h \
	engine/options.c \
	engine/options.h \
	engine/roles.c \
	engine/roles.h \
	engine/state.c \
	engine/state.h \
	engine/text_inputs.c \
	engine/text_inputs.h \
	engine/token_samples.h
