## The unit tests of kernels/ and their helpers, one file a line, as paths from the root.
kernels_tests =
