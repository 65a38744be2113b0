#include "runtime/compile/sparsity.h"

#include <math.h>

#include "runtime/compile/lowering.h"

enum {
    SAMPLES = 64
};

/* Its multiples spread evenly, and fall into step with no row's length. */
static const double golden_ratio = 0.6180339887498949;

static int64_t offset_of(const placement *p, int64_t index)
{
    int64_t offset = p->offset->present;
    for (int axis = p->shape.rank - 1; axis >= 0; axis--) {
        offset += index % p->shape.sizes[axis]->present * p->strides[axis]->present;
        index /= p->shape.sizes[axis]->present;
    }
    return offset;
}

double lower_share_of_zeros(lowering *l, value x)
{
    const placement *p = home_of(l, x);
    const onr_tensor *stored = buffer_of(l, p)->tensor;
    const size_t size = onr_type_size(stored->type);
    const double count = (double)element_count(x)->present;
    int zeros = 0;
    for (int i = 0; count > 0 && i < SAMPLES; i++) {
        const int64_t offset = offset_of(p, (int64_t)(count * fmod(i * golden_ratio, 1)));
        uint64_t element = 0;
        const onr_tensor one = {.type = stored->type, .count = 1, .data = &element};
        zeros += storage_read(stored->storage, (const char *)stored->data + offset * (int64_t)size,
                              size, &element) != ONR_OK ||
                 tensor_double(&one, 0) == 0;
    }
    return (double)zeros / SAMPLES;
}
