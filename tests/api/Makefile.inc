## The unit tests of api/ and their helpers, one file a line, as paths from the root.
api_tests =
