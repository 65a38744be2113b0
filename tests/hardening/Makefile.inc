starving_sources = tests/hardening/starving.c tests/hardening/starving.h

## The unit tests of what happens when things go wrong, one file a line, as paths from the root.
hardening_tests = \
	tests/hardening/test_allocation_failures.c \
	tests/hardening/test_stopping.c \
	tests/hardening/test_threads.c
