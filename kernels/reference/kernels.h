/* The reference kernels by name, and the numbers that they compute with. */
#ifndef KERNELS_REFERENCE_KERNELS_H
#define KERNELS_REFERENCE_KERNELS_H

#include "base/tensor/types.h"
#include "runtime/view.h"

extern const kernel reference_pointwise;
extern const kernel reference_copy, reference_sizes, reference_iota, reference_random;
extern const kernel reference_pad, reference_concat, reference_gather, reference_scatter;
extern const kernel reference_reduce, reference_arg_reduce, reference_matmul;
extern const kernel reference_window, reference_check_labels;
extern const kernel reference_cumulative, reference_sorted_order;

/* An element of any type. Only the field that suits the type is used. */
typedef struct number {
    double real;
    int64_t integer;
} number;

number number_load(const view *v, int rank, const int64_t *position);
void number_store(const view *v, const int64_t *position, number stored);

/* total + a * b. Integers wrap. */
number number_add_product(number total, number a, number b);

bool number_is_less(onr_type type, number a, number b);

/* Whether `challenger` replaces the minimum or maximum so far. A NaN does, and then stays. */
bool number_beats(bool wants_least, onr_type type, number challenger, number best);

/* Adds the dot product of `count` elements, which start at these positions and run along these
 * axes. */
number number_add_dot(number total, const view *a, const int64_t *a_at, int a_axis, const view *b,
                      const int64_t *b_at, int b_axis, int64_t count);

/* The lowest and the highest value of the type. */
number number_lowest(onr_type type);
number number_highest(onr_type type);

static inline number number_from(int64_t integer)
{
    return (number){(double)integer, integer};
}

/* Steps through every axis of a view. */
static inline bool next_element(int64_t *position, const view *v)
{
    return position_advance(position, v->shape, v->rank, axes_between(0, v->rank));
}

#endif
