/* A trace in progress: the graph that a front end is building for the present inputs.
 *
 * Where the front end needs a tensor's contents it *forces* them. That is a graph break, and ends a
 * segment: what has been built so far is compiled and run, and the elements come back as new
 * symbols, so that later runs replay the segments without tracing again. What depends on constants
 * alone is computed on the spot and ends no segment. Errors stick to the graph. */
#ifndef RUNTIME_TRACE_TRACE_H
#define RUNTIME_TRACE_TRACE_H

#include "graph/graph.h"

typedef struct trace trace;

graph *trace_graph(trace *t);

/* Called as a segment ends, to trace_keep() each value that will be used again. One that it misses
 * is computed again, so this affects only speed. */
typedef void trace_liveness(void *argument, trace *t);

void trace_set_liveness(trace *t, trace_liveness *callback, void *argument);
void trace_keep(trace *t, value x);

/* The elements of an integer or bool tensor, and their count. It fails the graph, and gives 0, if
 * there are more than `capacity`. */
int trace_force_sizes(trace *t, value x, dim *sizes, int capacity);

/* The same for any type. The rest of the trace holds for these values only. */
int trace_force_doubles(trace *t, value x, double *doubles, int capacity);

/* Whether forcing x would end no segment. */
bool trace_knows_elements(const trace *t, value x);

/* The first element of a padded int64 vector, which says how much of it is used. The vector is
 * handed on to the next segment, and not computed again. */
dim trace_force_count(trace *t, value padded);

/* Makes x an alias of `stored`, which has been kept, so that later segments read that one's
 * elements and do not compute x. Autodiff still sees how x is made. */
void trace_share_slot(trace *t, value x, value stored);

/* Forcing a value inside an open loop fails the graph with a *bailout*, as trace_bail_out() does.
 * If that is the failure, trace_clear_bailout() clears it and returns true: the loop can then be
 * traced one iteration at a time. */
void trace_bail_out(trace *t);
bool trace_clear_bailout(trace *t);

/* A dry run: between these, nodes are built only to learn their types and shapes. Nothing runs, so
 * forcing a value bails out. The end clears any failure but lack of memory or a stop, and returns
 * whether there was none. The graph must not have failed before. Dry runs nest. */
void trace_begin_dry_run(trace *t);
bool trace_end_dry_run(trace *t);

/* What ir_random() needs: the run's seed, and a stream that no other call has had. */
value trace_seed(trace *t);
int64_t trace_new_stream(trace *t);

/* Uniform in [0, 1), different for each call and for each run. */
value trace_random(trace *t, onr_type type, const shape *s);

/* The symbol for one axis of input `index`, which must be set. */
dim trace_input_size(trace *t, size_t index, int axis);

/* Names such a symbol for printing. The name must outlive the trace. */
void trace_name_size(trace *t, dim size, const char *name);

/* Input `index`. Each size is its symbol, or else a constant or an earlier symbol that the caller
 * guarantees it to equal in every run. The sizes of a container's items are all symbols. */
value trace_input(trace *t, size_t index, const shape *s);

/* A carried input is state that a result of the run replaces, in place if it can. */
void trace_note_carried(trace *t, value x);
bool trace_is_carried(const trace *t, value x);

#endif
