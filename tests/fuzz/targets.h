/* What libFuzzer and tests/replay feed bytes to: one target for each parser that is written here.
 *
 * A target does with the bytes all that a program would, under limits on memory and time. Any
 * status is fine but ONR_ERROR_INTERNAL. */
#ifndef TESTS_FUZZ_TARGETS_H
#define TESTS_FUZZ_TARGETS_H

#include "onnxrun.h"

typedef onr_status fuzz_target(const void *bytes, size_t size);

/* NULL if there is none of that name. */
fuzz_target *fuzz_target_named(const char *name);

/* Runs a target, and aborts if it leaks or reports a fault in the library. */
onr_status fuzz_once(fuzz_target *target, const void *bytes, size_t size);

/* Sets an input of the declared type and shape, with small elements. */
onr_status set_made_up_input(onr_context *context, const onr_port *port, int64_t dynamic_size);

/* Reads every byte of a tensor, which may be NULL, and mixes them into a hash. */
uint64_t hash_tensor(uint64_t hash, const onr_tensor *tensor);

#endif
