## The sources and headers of formats/, one a line, as paths from the root.
formats_sources =
