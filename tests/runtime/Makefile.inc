## The unit tests of runtime/ and their helpers, one file a line, as paths from the root.
runtime_tests =
