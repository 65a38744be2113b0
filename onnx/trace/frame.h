/* The tracer's state, for the files that carry it out. Operators see onnx/trace/call.h. */
#ifndef ONNX_TRACE_FRAME_H
#define ONNX_TRACE_FRAME_H

#include "onnx/trace/call.h"

/* What a slot holds during one trace. */
typedef struct cell {
    value tensor;
    int pending_reads; /* By the nodes that are needed and still to come, and as an output. */
    bool is_given;     /* Its value stands in place of what its node would compute. */
    value *update;     /* If it holds a weight, where the caller wants that one's next value. */
} cell;

/* The random stream of a node, stored by its first output. */
typedef struct draw {
    bool has_stream;
    int64_t stream;
    struct draw *callee; /* Those of the function that it calls. */
} draw;

typedef struct iteration {
    value counter;
    const struct iteration *outer;
} iteration;

typedef struct tracer {
    trace *trace;
    graph *graph;
    arena memory;
    onnx_overrides overrides;
    bool is_differentiated; /* Or it may be, so all that it computes must stay in the graph. */
    bool has_forked;        /* On the condition of an If. */
    int open_branches;      /* That are being traced as guarded loops. */
    int holders;            /* Operators in progress that may hold values outside the cells. */
    const iteration *innermost;
    ARRAY(cell *) live; /* Every cell with pending reads, and some that have none left. */
} tracer;

/* One run of the main graph or of a function, with its subgraphs. */
typedef struct frame {
    tracer *tracer;
    const onnx_function *function;
    attribute_list arguments;
    cell *cells;
    draw *draws;
    int order; /* How many calls of trace_with_substitutes() it is inside. */
} frame;

/* From here on, the end of a segment keeps the values of the live cells. */
void tracer_open(tracer *t);

/* If the graph has failed, the outputs become invalid. */
void tracer_close(tracer *t, size_t count, value *outputs);

/* `draws` is NULL, unless the function has been traced before for the same call. */
bool frame_open(tracer *t, const onnx_function *function, draw *draws, frame *f);

/* Sets a cell, if anything is to read it. */
void frame_store(frame *f, int slot, value x);

/* Builds the slots `results`, from the inputs that the caller has put in their cells. */
void trace_body(frame *f, const onnx_graph *body, const int *results, int count, value *outputs);

#endif
