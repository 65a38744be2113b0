fuzz_targets = tests/fuzz/targets.c tests/fuzz/targets.h

EXTRA_PROGRAMS += tests/replay
tests_replay_SOURCES = tests/fuzz/replay.c $(fuzz_targets) $(oom_injection_sources)
tests_replay_LDADD = libinternal.la $(library_libs)

## scripts/fuzz configures a build for this one.
EXTRA_PROGRAMS += tests/fuzzer
tests_fuzzer_SOURCES = tests/fuzz/libfuzzer.c $(fuzz_targets)
tests_fuzzer_LDADD = $(tests_replay_LDADD)
tests_fuzzer_LDFLAGS = -fsanitize=fuzzer
