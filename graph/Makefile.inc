## The sources and headers of graph/, one a line, as paths from the root.
graph_sources = \
	graph/assemble.c \
	graph/build.h \
	graph/composite.c \
	graph/computation.c \
	graph/computation.h \
	graph/dim.h \
	graph/dim_algebra.c \
	graph/dim_copy.c \
	graph/dim_decision.c \
	graph/dim_table.c \
	graph/dim_table.h \
	graph/failure.c \
	graph/failure.h \
	graph/fold.c \
	graph/graph.c \
	graph/graph.h \
	graph/known_sizes.c \
	graph/opcode.h \
	graph/passes.h \
	graph/pointwise.c \
	graph/pointwise.def \
	graph/pointwise.h \
	graph/print.c \
	graph/print.h \
	graph/recognise.c \
	graph/reduce.c \
	graph/rules.c \
	graph/rules.h \
	graph/shape.c \
	graph/simplify.c \
	graph/source.c \
	graph/view.c \
	graph/walk.c \
	graph/walk.h \
	graph/window.c \
	graph/window.h
