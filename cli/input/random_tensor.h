/* Random values for an input that was not given. */
#ifndef CLI_INPUT_RANDOM_TENSOR_H
#define CLI_INPUT_RANDOM_TENSOR_H

#include "onnxrun.h"

/* Floats are uniform in -1..1. Other types are 0 or 1, which any vocabulary or table of types has.
 * An input with "mask" in its name is all ones. The values depend only on the seed and the port's
 * name. `shape` has the port's rank, and the tensor is the caller's. */
bool random_tensor(const onr_port *port, const int64_t *shape, uint64_t seed, onr_tensor **tensor);

#endif
