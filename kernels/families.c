#include "kernels/families.h"

#include "kernels/conv/lowerings.h"
#include "kernels/reference/reference.h"

/* NULL if no row accepts it. */
static const family *family_of(value x)
{
    static const family *const tables[] = {gemm_families,      conv_families, nn_families,
                                           pointwise_families, data_families, vision_families,
                                           math_families};
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        for (const family *f = tables[i]; f->lower || f->expand; f++) {
            if (f->op == x->is.op && (f->takes_any_type || x->type == ONR_TYPE_FLOAT32) &&
                (!f->accepts || f->accepts(x))) {
                return f;
            }
        }
    }
    return NULL;
}

bool tuned_has_kernel(const backend *self, value x)
{
    (void)self;
    return family_of(x);
}

value tuned_expand(value x)
{
    const family *f = family_of(x);
    return f && f->expand ? f->expand(x) : x;
}

bool tuned_can_fuse(const backend *self, value x)
{
    (void)self;
    return fits_a_program(x);
}

bool tuned_takes_epilogue(const backend *self, value x)
{
    (void)self;
    const family *f = family_of(x);
    return f && f->takes_epilogue && x->type == ONR_TYPE_FLOAT32;
}

bool family_takes_source(const group *fused, const group *source)
{
    const bool is_cast =
        !source->anchor && source->member_count == 1 && source->result->is.op == OP_CAST;
    const family *f = family_of(fused->anchor);
    return f && ((is_cast && f->converts_operand) || (f->takes_source && f->takes_source(source)));
}

bool tuned_takes_source(const group *fused, const group *source)
{
    return family_takes_source(fused, source) || suits_banded_chain(fused, source);
}

void tuned_lower(const backend *self, lowering *l, const group *fused)
{
    const family *f = fused->anchor ? family_of(fused->anchor) : NULL;
    if (!fused->anchor) {
        lower_pointwise(self->kernels, l, fused);
    } else if (f && f->lower) {
        f->lower(self->kernels, l, fused);
    } else {
        lower_note_fallback(l);
        reference_lower(l, fused->anchor);
    }
}
