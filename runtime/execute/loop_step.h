/* The step that runs a loop, on every back end. The body is a plan of its own, which works in the
 * step's scratch memory and reads and writes the step's buffers where they lie.
 *
 * The body's inputs are the counter, the carried values, the scanned elements and the invariants.
 * Its outputs are the next carried values, the yields, and any condition. */
#ifndef RUNTIME_EXECUTE_LOOP_STEP_H
#define RUNTIME_EXECUTE_LOOP_STEP_H

#include "runtime/compile/plan.h"

/* The step's placements begin with these. They are all dense and row-major. */
enum {
    LOOP_COUNTER_VIEW,   /* It ends as the number of iterations. */
    LOOP_CONDITION_VIEW, /* Or the guard. */
    LOOP_FIRST_CARRIED_VIEW
};

/* Then come three for each carried value: the initial one, the final one and a spare. Then two for
 * each scanned tensor and each stack: the whole, and where one row is staged on a device, whose
 * kernels need aligned buffers. Last comes one for each invariant. */
enum {
    VIEWS_PER_CARRIED = 3,
    VIEWS_PER_SEQUENCE = 2
};

typedef struct loop_parameters {
    const plan *body;
    int carried_count;
    int scanned_count;
    int stack_count;
    bool is_reversed;
    bool has_condition;
    bool has_guard;
    bool reads_counter;
} loop_parameters;

extern const kernel loop_kernel;

/* The binding of the body of a step that has been bound, or NULL for any other step. */
const struct binding *loop_step_body(const step *source, const kernel_call *call);

#endif
