/* What the rows of graph/ops/pointwise.def say about each operator, apart from its value. */
#ifndef GRAPH_OPS_POINTWISE_H
#define GRAPH_OPS_POINTWISE_H

#include <stdbool.h>

#include "graph/opcode.h"

enum {
    MAX_POINTWISE_OPERANDS = 3,
    MAX_POINTWISE_SCALARS = 2
};

/* The types that the operands may have. The result has their type too, unless noted. */
typedef enum typing {
    TYPING_FLOATING,
    TYPING_INTEGER,
    TYPING_NUMERIC,
    TYPING_LOGICAL,
    TYPING_COMPARISON, /* Numeric or bool; the result is bool. */
    TYPING_BITS,       /* Any two of one width; the result has the second. */
    TYPING_SELECTION   /* A bool, then any type. */
} typing;

typedef struct pointwise_row {
    const char *name;
    int operand_count;
    typing typing;
    int scalar_count;
    struct {
        const char *name; /* As in ONNX. */
        double fallback;
    } scalars[MAX_POINTWISE_SCALARS];
} pointwise_row;

extern const pointwise_row pointwise_rows[POINTWISE_COUNT];

static inline bool is_pointwise(opcode op)
{
    return op < POINTWISE_COUNT;
}

#endif
