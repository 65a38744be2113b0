/* The state of a trace, for the files that carry it out. Front ends see runtime/trace/trace.h and
 * runtime/trace/subroutine.h. */
#ifndef RUNTIME_TRACE_TRACING_H
#define RUNTIME_TRACE_TRACING_H

#include "runtime/execute/session.h"

/* What the run already has of a node. Both fields are offset by one, so that zero means none. */
typedef struct node_state {
    int slot;
    int first_symbol; /* Of its forced elements. */
} node_state;

/* A tensor of a subroutine's state that lies at the start of a buffer with spare capacity. */
typedef struct growing_tensor {
    value start; /* A slice of the buffer. */
    int axis;
    value appended; /* The concat onto it that the ending segment does in place, or NULL. */
} growing_tensor;

typedef enum slot_use {
    SLOT_HELD,
    SLOT_LIVE, /* Only while the live ones are being found. */
    SLOT_RELEASED
} slot_use;

struct trace {
    session *session;
    const trace *caller; /* If it traces an iteration of a subroutine. */
    dim_table *dims;
    graph *graph;
    ARRAY(node_state) node_states; /* By node id. */
    size_t *first_input_symbols;   /* By given slot. */
    segment *last;
    const text *signature; /* Of the next segment, or NULL. */
    size_t guards_taken;   /* By the segments so far. */
    size_t first_slot;     /* The earlier ones are given, or a caller's. */
    size_t next_slot;
    ARRAY(slot_use) slot_uses; /* From the first slot on, as of the last release. */
    index_list released;       /* Since the last segment. */
    int64_t next_stream;
    bool has_bailed_out;
    int dry_runs;       /* That have begun and not ended. */
    value_list outputs; /* Of the segment that is ending. */
    ARRAY(growing_tensor) growing;
    value_list carried;
    trace_liveness *liveness;
    void *liveness_argument;
};

/* Gives `t`, which has its session, a graph. It is to be closed even after a failure. */
onr_status trace_open(trace *t);
void trace_close(trace *t);

/* Records a failure whose message already names its node. */
void trace_record_failure(trace *t, onr_status status);

/* The slot that holds x, or -1. */
int trace_slot_of(const trace *t, value x);

/* The boundary of a segment. Its argument is the trace. */
walk_boundary trace_has_slot;

/* Adds to `outputs` all that the front end will use again, and drops repeats. */
void trace_keep_live_values(trace *t);

/* Compiles a segment that computes `outputs`, which then have slots. NULL if the graph has
 * failed. */
segment *trace_cut_segment(trace *t, segment_end end);

/* Takes over a segment, which may be NULL, and caches and runs it. */
void trace_enter_segment(trace *t, segment *made);

#endif
