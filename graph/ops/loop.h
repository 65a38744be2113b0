/* Loops whose carried values keep their shapes.
 *
 * A body is ordinary nodes of the loop's own graph, over *parameters*, so every pass reaches it and
 * it is part of the loop's identity. It is closed: all that it takes from outside is an operand of
 * the loop. Parameter 0 is the counter, and the others follow those operands: the carried values,
 * an element of each scanned tensor, and the loop invariants.
 *
 * Each result is a node of its own. Results that differ in nothing else are *siblings*, and one run
 * of the loop computes them all. */
#ifndef GRAPH_OPS_LOOP_H
#define GRAPH_OPS_LOOP_H

#include "graph/walk.h"

/* ---- Building: open, carry and scan; build the body; continue and yield; close; take results ----
 */

typedef struct loop {
    graph *graph;
    dim count;
    bool is_reversed; /* The counter runs down, from count - 1. */
    value counter;    /* An int64 scalar. */
    value condition;  /* If set before closing, the loop also ends once this bool is false. */
    /* If set before closing, and never with a condition: a bool scalar from outside. Unless it is
     * true no iteration runs, and the stacks are zeros. */
    value guard;
    value_list initial;
    value_list carried;
    value_list scanned;
    value_list elements;
    value_list next;
    value_list yields;
    value_list operands; /* Once it is closed. */
} loop;

void loop_open(loop *l, graph *g, dim count, bool is_reversed);
void loop_free(loop *l);

/* The body's parameter for a loop-carried value. */
value loop_carry(loop *l, value initial);

/* The body's parameter for xs[counter]. */
value loop_scan(loop *l, value xs);

/* Gives the next value of each carried one, in their order. */
void loop_continue(loop *l, value next);

/* Returns the number by which loop_stack() knows y. */
int loop_yield(loop *l, value y);

/* A branch is a guarded loop of one iteration. None of its work may be hoisted out: it could fail,
 * and its infinite derivatives would turn the zero cotangent of an untaken branch into NaN.
 *
 * The first function gives the branch's parameter for a value from outside, which may be a
 * container. Constants and sizes are returned unchanged, since builders must see them. The second
 * is applied to the branch's results, and keeps inside the branch any node that was built from
 * those alone and could do such harm. */
value loop_take_into_branch(loop *branch, value x);
void loop_confine_to_branch(loop *branch, size_t count, value *results);

/* Hoists loop invariants out of the body. */
void loop_close(loop *l);

/* Results. To be differentiated together, all of them are taken before any is used. */
value loop_final(loop *l, int carried);
value loop_stack(loop *l, int yield);

/* How many iterations run before the condition ends them. */
value loop_iterations(loop *l);

/* Replaces a closed loop's condition by the number of iterations that it ran. Only a loop with no
 * condition has stacks and derivatives. */
void loop_fix_count(loop *l, dim count);

/* Whether x can be carried or yielded. The text of a string that a body computes lasts only for one
 * iteration. */
static inline bool loop_can_carry(value x)
{
    return !onr_type_is_container(x->type) && x->type != ONR_TYPE_STRING;
}

/* Whether x depends on an iteration of a loop that is still open, and so has no single value. */
static inline bool is_inside_a_loop(value x)
{
    return x->newest_parameter > 0;
}

/* The same for this loop in particular, which is the innermost that is open. */
static inline bool is_inside(const loop *l, value x)
{
    return x->newest_parameter > l->counter->id;
}

/* ---- Reading an OP_LOOP node ---- */

enum {
    LOOP_BODY,  /* The next carried values, and then any condition. */
    LOOP_YIELD, /* A body of one value, for a stack. Other results repeat LOOP_BODY here. */
    LOOP_FIRST_ARGUMENT
};

/* A result is one of these, or the number of a carried value. */
enum {
    LOOP_STACK = -1,
    LOOP_ITERATIONS = -2
};

typedef struct loop_form {
    int carried_count;
    int scanned_count;
    int argument_count; /* Those, and the invariants. */
    bool is_reversed;
    int result;
    value condition; /* In the body, or NULL. */
    value guard;     /* The last argument, or NULL. */
} loop_form;

loop_form loop_form_of(value n);

static inline value loop_argument(value n, int index)
{
    return operand(n, LOOP_FIRST_ARGUMENT + index);
}

/* In the body: a carried value's next value, and the row that a stack gets. */
static inline value loop_next_of(value n, int carried)
{
    return operand(operand(n, LOOP_BODY), carried);
}

static inline value loop_row_of(value stack)
{
    return operand(operand(stack, LOOP_YIELD), 0);
}

bool loops_are_siblings(value a, value b);

/* Sets is_read[i] for each parameter that these siblings need, in any iteration. */
void loop_find_reads(size_t count, const value *siblings, bool *is_read);

/* The sibling that stacks a carried value as it is at the start of each iteration. */
value loop_history(value n, int carried);

/* The same parameter in another type. */
value loop_retype_parameter(value x, onr_type type);

/* Substitutes `arguments` for the parameters in these values of a body. */
void loop_substitute(size_t count, value *values, const value *arguments);

/* The boundary that keeps a walk out of the bodies of loops. */
walk_boundary is_loop_body;

/* ---- Derivatives ---- */

/* The VJP of some siblings together. Sets shares[i] for each wanted operand, or NULL for zero. */
void loop_siblings_vjp(size_t count, const value *siblings, const value *cotangents,
                       const bool *is_wanted, value *gradients);

value loop_jvp(value n, const value *tangents);
value loop_vjp(value n, int index, value g);

#endif
