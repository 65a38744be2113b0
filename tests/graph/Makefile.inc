## The unit tests of graph/ and their helpers, one file a line, as paths from the root.
graph_tests =
