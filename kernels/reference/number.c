#include <math.h>

#include "kernels/reference/kernels.h"

number number_load(const view *v, int rank, const int64_t *position)
{
    number loaded = {0};
    const char *element = view_element(v, rank, position);
    if (onr_type_is_floating(v->type)) {
        load_reals(v->type, element, 1, 1, &loaded.real);
    } else {
        load_integers(v->type, element, 1, 1, &loaded.integer);
    }
    return loaded;
}

void number_store(const view *v, const int64_t *position, number stored)
{
    char *element = view_element(v, v->rank, position);
    if (onr_type_is_floating(v->type)) {
        store_reals(v->type, element, 1, 1, &stored.real);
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
