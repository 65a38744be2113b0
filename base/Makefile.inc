## The sources and headers of base/, one a line, as paths from the root.
base_sources =
