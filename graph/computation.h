/* A graph with its outputs, self-contained: what passes work on and plans are made from. It owns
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
 * Inputs and symbols are numbered in order of use, merged symbols become one, and marks are left
 * out, so that equal structures give equal copies. Both results are to be freed, even after a
 * failure. */
onr_status computation_extract(graph *source, const value *outputs, size_t count,
                               walk_boundary *is_boundary, void *argument, computation *copy,
                               extraction *links);

/* The index of the input that stands for x, or -1 if x is to be copied. */
typedef int64_t input_numbering(void *argument, value x);

/* Copies x and what it depends on to a graph whose dims begin with the same symbols. Errors stick
 * to the target, and the source is left as it is. */
value computation_import(graph *target, value x, input_numbering *number_of, void *argument);

void computation_free(computation *c);
void extraction_free(extraction *links);

/* Appends the plan cache's key: bytes that are equal for two extractions exactly when their
 * structures are. */
void computation_write(text *out, const computation *c);

/* Returns the replacement for `original`. `rebuilt` is `original` over its rewritten operands. */
typedef value rewrite_rule(void *argument, value original, value rebuilt);

/* Replaces each of `values` by its rewritten form in `target`, a graph with the same dims. If that
 * is their own graph, nodes before `first_id` are left alone; otherwise `first_id` is 0. */
void rewrite_values(graph *target, size_t count, value *values, int first_id, rewrite_rule *rule,
                    void *argument);

/* The same within their own graph, up to a boundary. The rule sees the boundary nodes too,
 * unchanged. */
void rewrite_within(graph *target, size_t count, value *values, walk_boundary *is_outside,
                    rewrite_rule *rule, void *argument);

/* Rebuilds the computation through the rule, in order and without its dead nodes. Errors stick. */
void computation_rewrite(computation *c, rewrite_rule *rule, void *argument);

value_list computation_walk(const computation *c);

#endif
