## The unit tests of train/ and their helpers, one file a line, as paths from the root.
train_tests =
