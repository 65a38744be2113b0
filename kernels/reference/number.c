/* Loads, stores and arithmetic on one element of any type, for the reference kernels. */
#include <math.h>

#include "base/stop.h"
#include "kernels/reference/kernels.h"

number number_load(const view *v, int rank, const int64_t *position)
{
    number loaded = {0};
    const char *element = view_element(v, rank, position);
    if (onr_type_is_floating(v->type)) {
        load_doubles(v->type, element, 1, 1, &loaded.real);
    } else {
        load_integers(v->type, element, 1, 1, &loaded.integer);
    }
    return loaded;
}

void number_store(const view *v, const int64_t *position, number stored)
{
    char *element = view_element(v, v->rank, position);
    if (onr_type_is_floating(v->type)) {
        store_doubles(v->type, element, 1, 1, &stored.real);
    } else {
        store_integers(v->type, element, 1, 1, &stored.integer);
    }
}

number number_add_product(number total, number a, number b)
{
    uint64_t integer = (uint64_t)total.integer + (uint64_t)a.integer * (uint64_t)b.integer;
    return (number){total.real + a.real * b.real, (int64_t)integer};
}

bool number_is_less(onr_type type, number a, number b)
{
    if (onr_type_is_floating(type)) {
        return a.real < b.real;
    }
    return type == ONR_TYPE_UINT64 ? (uint64_t)a.integer < (uint64_t)b.integer
                                   : a.integer < b.integer;
}

static bool has_sign(onr_type type)
{
    return type != ONR_TYPE_BOOL && !type_is_unsigned(type);
}

number number_highest(onr_type type)
{
    uint64_t ones = UINT64_MAX >> (64 - 8 * onr_type_size(type) + has_sign(type));
    return (number){INFINITY, type == ONR_TYPE_BOOL ? 1 : (int64_t)ones};
}

number number_lowest(onr_type type)
{
    return (number){-INFINITY, has_sign(type) ? -number_highest(type).integer - 1 : 0};
}

bool number_beats(bool wants_least, onr_type type, number challenger, number best)
{
    if (isnan(best.real) || isnan(challenger.real)) {
        return !isnan(best.real);
    }
    return wants_least ? number_is_less(type, challenger, best)
                       : number_is_less(type, best, challenger);
}

number number_add_dot(number total, const view *a, const int64_t *a_at, int a_axis, const view *b,
                      const int64_t *b_at, int b_axis, int64_t count)
{
    enum {
        BLOCK = 128
    };
    const char *a_start = view_element(a, a->rank, a_at);
    const char *b_start = view_element(b, b->rank, b_at);
    int64_t a_stride = a->strides[a_axis];
    int64_t b_stride = b->strides[b_axis];
    int64_t size = (int64_t)onr_type_size(a->type);
    for (int64_t done = 0; done < count && !stop_gives_up_soon(); done += BLOCK) {
        int64_t length = count - done < BLOCK ? count - done : BLOCK;
        if (onr_type_is_floating(a->type)) {
            double reals[2][BLOCK];
            load_doubles(a->type, a_start + done * a_stride * size, a_stride, length, reals[0]);
            load_doubles(b->type, b_start + done * b_stride * size, b_stride, length, reals[1]);
            for (int64_t i = 0; i < length; i++) {
                total.real += reals[0][i] * reals[1][i];
            }
        } else {
            int64_t whole[2][BLOCK];
            load_integers(a->type, a_start + done * a_stride * size, a_stride, length, whole[0]);
            load_integers(b->type, b_start + done * b_stride * size, b_stride, length, whole[1]);
            for (int64_t i = 0; i < length; i++) {
                total =
                    number_add_product(total, number_from(whole[0][i]), number_from(whole[1][i]));
            }
        }
    }
    return total;
}
