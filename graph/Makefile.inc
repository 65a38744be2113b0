## The sources and headers of graph/, one a line, as paths from the root.
graph_sources =
