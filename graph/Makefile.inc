## The sources and headers of graph/, one a line, as paths from the root.
graph_sources = \
	graph/build.h \
	graph/dim.h \
	graph/failure.h \
	graph/graph.h \
	graph/opcode.h \
	graph/pointwise.def \
	graph/pointwise.h \
	graph/window.h
