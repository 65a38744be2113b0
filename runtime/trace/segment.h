/* One piece of a cached trace: the guards under which it applies, a plan, and how that plan
 * connects to the run. A run keeps its tensors in numbered slots and its symbols in one list, and
 * each segment appends to both. A segment never changes once it is in a tree, except to gain
 * children; it owns those and its later siblings, and borrows its plan. */
#ifndef RUNTIME_TRACE_SEGMENT_H
#define RUNTIME_TRACE_SEGMENT_H

#include "runtime/compile/plan.h"

typedef ARRAY(int64_t) integer_list;

typedef struct segment {
    text signature; /* Of a first segment: the inputs' types and ranks, and the outputs wanted. */
    dim_table *guards;
    index_list guard_symbols; /* For each symbol of `guards`, the run's number for it. */
    const plan *plan;         /* NULL if what it forces is in a slot already. */
    index_list plan_symbols;
    index_list input_slots;
    size_t first_output_slot;
    int forced_slot;   /* Whose elements become the next symbols; -1 in a last segment. */
    index_list layout; /* Of a last segment that has containers among its results. */
    text identity;     /* All of the above. */
    _Atomic(struct segment *) children;
    struct segment *sibling;
} segment;

/* Fills in the identity. False if memory has run out, now or for the signature. */
bool segment_seal(segment *s);

void segment_free(segment *s);
size_t segment_bytes(const segment *s);

/* Whether a table's guards hold. `scratch` grows as needed; if it cannot, the answer is no. */
bool guards_hold(const dim_table *dims, const int64_t *symbols, integer_list *scratch);

#endif
