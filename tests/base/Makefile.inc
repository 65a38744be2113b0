## The unit tests of base/ and their helpers, one file a line, as paths from the root.
base_tests =
