/* NumPy's legacy generator, the Mersenne Twister, which ONNX's reference uses for a seeded Dropout.
 */
#ifndef GRAPH_OPS_HOST_MERSENNE_TWISTER_H
#define GRAPH_OPS_HOST_MERSENNE_TWISTER_H

#include "graph/graph.h"

/* The float64 tensor numpy.random.RandomState(seed).uniform(size=s). It is the same in each run. */
value ir_twister_uniform(graph *g, uint32_t seed, const shape *s);

#endif
