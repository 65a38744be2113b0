/* A graph with its outputs, standing alone: what passes work on and plans are made from. It owns
 * its graph and its dims. */
#ifndef GRAPH_COMPUTATION_H
#define GRAPH_COMPUTATION_H

#include "graph/walk.h"

typedef struct computation {
    dim_table *dims;
    graph *graph;
    value_list outputs;
} computation;

/* How a computation's inputs and symbols, by number, match those of the graph it came from. */
typedef struct extraction {
    value_list inputs;
    index_list symbols;
} extraction;

/* Copies out what `outputs` depend on. Inputs and boundary nodes become the inputs of the copy.
 * Those and its symbols are numbered in order of use, and merged symbols become one, marks are left
 * out, so that equal structures give equal copies. Both results are to be freed, even after a
 * failure. */
onr_status computation_extract(graph *source, const value *outputs, size_t count,
                               walk_boundary *is_boundary, void *argument, computation *copy,
                               extraction *links);

void computation_free(computation *c);
void extraction_free(extraction *links);

/* Appends bytes that are equal for two extractions exactly when their structures are. */
void computation_write(text *out, const computation *c);

/* Gives what should stand for `original`, which with its operands replaced is `rebuilt`. */
typedef value rewrite_rule(void *argument, value original, value rebuilt);

/* Replaces each of `values` by its image in `target`, a graph with the same dims. If that is their
 * own graph, `first_id` can spare the nodes built before some point; otherwise it is 0. */
void rewrite_values(graph *target, size_t count, value *values, int first_id, rewrite_rule *rule,
                    void *argument);

/* The same within their own graph, up to a boundary. The rule sees the nodes there too, as they
 * are.
 */
void rewrite_within(graph *target, size_t count, value *values, walk_boundary *is_outside,
                    rewrite_rule *rule, void *argument);

/* Builds the computation anew, in order and without its dead nodes. Errors stick. */
void computation_rewrite(computation *c, rewrite_rule *rule, void *argument);

value_list computation_walk(const computation *c);

#endif
