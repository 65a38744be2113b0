## The unit tests of formats/ and their helpers, one file a line, as paths from the root.
formats_tests =
