/* Complex tensors, which kernels only move. Arithmetic on them is done on their two parts. */
#ifndef GRAPH_OPS_HOST_COMPLEX_H
#define GRAPH_OPS_HOST_COMPLEX_H

#include "graph/graph.h"

typedef struct complex_parts {
    value real;
    value imaginary;
} complex_parts;

static inline bool is_complex(value x)
{
    return x->type == ONR_TYPE_COMPLEX64 || x->type == ONR_TYPE_COMPLEX128;
}

/* x must be complex. */
complex_parts ir_split_complex(value x);

/* The parts must have one shape, and both be float32 or both float64. */
value ir_join_complex(value real, value imaginary);

#endif
