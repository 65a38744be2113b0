/* Inputs of every type for the tests of this folder. */
#ifndef TESTS_KERNELS_DATA_ELEMENTS_H
#define TESTS_KERNELS_DATA_ELEMENTS_H

#include "base/tensor/types.h"
#include "tests/kernels/fixture.h"

static const onr_type numeric_types[] = {
    ONR_TYPE_FLOAT32, ONR_TYPE_FLOAT64, ONR_TYPE_INT8,   ONR_TYPE_UINT8, ONR_TYPE_INT16,
    ONR_TYPE_UINT16,  ONR_TYPE_INT32,   ONR_TYPE_UINT32, ONR_TYPE_INT64, ONR_TYPE_UINT64};

/* Sets an element of the latest input. */
static inline void set_element(fixture *f, int64_t index, double number)
{
    const onr_tensor *latest = f->tensors[f->count - 1];
    store_doubles(latest->type, (char *)latest->data + (size_t)index * onr_type_size(latest->type),
                  1, 1, &number);
}

/* An input whose integers are 100 odd values from all over their type's range. */
static inline value full_range_input(fixture *f, onr_type type, sizes wanted)
{
    value x = fixture_typed_input(f, type, wanted);
    const onr_tensor *latest = f->tensors[f->count - 1];
    for (int64_t i = 0; type_is_integer(type) && i < latest->count; i++) {
        const uint64_t bits = ((uint64_t)tensor_double(latest, i) * 0x9e3779b97f4a7c15U) | 1;
        store_integers(type, (char *)latest->data + (size_t)i * onr_type_size(type), 1, 1,
                       &(int64_t){(int64_t)bits});
    }
    return x;
}

#endif
