/* One piece of a cached trace: the guards under which it applies, a plan, and how that plan
 * connects to the run. A run keeps its tensors in numbered slots and its symbols in one list, and
 * each segment appends to both. A segment never changes once it is in a tree, except to gain
 * children; it owns those, its later siblings and its subroutine, and borrows its plan. */
#ifndef RUNTIME_TRACE_SEGMENT_H
#define RUNTIME_TRACE_SEGMENT_H

#include "runtime/compile/plan.h"

typedef ARRAY(int64_t) integer_list;

typedef enum segment_end {
    END_OF_RUN,
    END_FORCE,  /* The elements of `forced_slot` become the next symbols. */
    END_CALL,   /* Its subroutine runs, and its children continue from there. */
    END_RETURN, /* An iteration of a subroutine is over. */
} segment_end;

/* How one tensor of a subroutine's state gets to its slot. The sizes are ids of dims. */
typedef struct transfer {
    int source; /* The slot to swap with, or -1 if it is in its growth buffer already. */
    int axis;   /* Along which it grows, or -1. */
    int length; /* Along that axis. */
    int room;   /* The length that it is expected to have after the next iteration. */
} transfer;

/* The state that a call or a return leaves for the next iteration, or for the caller. */
typedef struct handover {
    text form;           /* Its types, ranks and fixed sizes: the signature of what follows. */
    const origin *place; /* Tells apart two calls that are otherwise alike. */
    size_t first_slot;   /* Its tensors go to consecutive slots. */
    ARRAY(transfer) transfers;
    dim_table *sizes;
    index_list symbols; /* For each symbol of `sizes`, the run's number for it. */
    int count;          /* The id of the dim that bounds the number of iterations. */
} handover;

typedef struct segment {
    /* Of a first segment, the inputs' types and ranks and the outputs wanted. After a handover, its
     * form. Otherwise empty. */
    text signature;
    dim_table *guards;
    index_list guard_symbols; /* For each symbol of `guards`, the run's number for it. */
    const plan *plan;         /* NULL if there is nothing to compute. */
    index_list plan_symbols;
    index_list input_slots;
    index_list released_slots; /* That nothing reads from here on. */
    size_t first_output_slot;
    segment_end end;
    int forced_slot;   /* Or -1. In a return it holds the condition for another iteration. */
    index_list layout; /* Of a last segment that has containers among its results. */
    handover handover;
    text identity;              /* All of the above. */
    struct segment *subroutine; /* Of a call: a root, whose children begin an iteration. */
    _Atomic(struct segment *) children;
    struct segment *sibling;
} segment;

/* Fills in the identity. False if memory has run out, now or for its texts. */
bool segment_seal(segment *s);

void handover_free(handover *h);
void segment_free(segment *s);
size_t segment_bytes(const segment *s);

/* Whether a table's guards hold. `scratch` grows as needed; if it cannot, the answer is no. */
bool guards_hold(const dim_table *dims, const int64_t *symbols, integer_list *scratch);

#endif
