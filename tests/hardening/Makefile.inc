oom_injection_sources = tests/hardening/oom_injection.c tests/hardening/oom_injection.h

## The unit tests of what happens when things go wrong, one file a line, as paths from the root.
hardening_tests = \
	tests/hardening/test_allocation_failures.c \
	tests/hardening/test_stopping.c \
	tests/hardening/test_threads.c
