/* Matmul, batched and with broadcasting, on the GEMM driver. That sees the result and B as matrices
 * of words, with two columns for each one of a 64-bit type. */
#include "base/tensor/types.h"
#include "graph/build.h"
#include "kernels/gemm/driver.h"
#include "kernels/gemm/gemv.h"
#include "kernels/gemm/inner_product.h"
#include "kernels/gemm/lowerings.h"
#include "kernels/gemm/panels.h"

void describe_matmul(const kernel_call *call, gemm *g)
{
    const view *result = &call->views[0];
    const view *a = &call->views[1];
    const view *b = &call->views[2];
    const int row_axis = result->rank - 2;
    for (int axis = 0; axis <= row_axis; axis++) {
        lattice_append(&g->rows, result->shape[axis], a->strides[axis] * words_in(a->type));
    }
    g->has_wide_a = words_in(a->type) > 1;
    /* Inner batch axes along which B is broadcast are merged into the rows. */
    int batch_axes = row_axis;
    while (batch_axes > 0 && b->shape[batch_axes - 1] == 1) {
        batch_axes--;
    }
    for (int axis = 0; axis < batch_axes; axis++) {
        int64_t matrices = b->shape[axis] != 1;
        for (int inner = axis + 1; inner < batch_axes; inner++) {
            matrices *= b->shape[inner];
        }
        lattice_append(&g->matrices, result->shape[axis], matrices);
    }
    g->run_length = a->shape[row_axis + 1];
}

static size_t bind_matmul(const kernel_call *call)
{
    describe_matmul(call, call->state);
    return gemm_bind(call);
}

static size_t bind_by_weight(const kernel_call *call)
{
    return inner_product_bind(call, bind_matmul(call));
}

static const kernel matmul_kernel = {"matmul",
                                     sizeof(inner_product),
                                     bind_by_weight,
                                     inner_product_run,
                                     .persistent_state_size = sizeof(weight_survey),
                                     .release = inner_product_release};

/* ---- A B that changes from run to run ---- */

static panel_form panels_of(const simd *isa, onr_type type)
{
    return (panel_form){isa->lanes / words_in(type), isa->panel_columns / words_in(type)};
}

typedef struct unpacked_matmul {
    gemm packed; /* First, since the driver takes the state for one. */
    gemv thin;
    bool is_thin;
    size_t panels_at; /* In the scratch memory. */
} unpacked_matmul;

static size_t bind_unpacked(const kernel_call *call)
{
    unpacked_matmul *m = call->state;
    m->panels_at = memory_align(bind_matmul(call));
    m->is_thin = gemv_bind(call, &m->packed, &m->thin);
    const view *b = &call->views[2];
    return m->panels_at +
           (m->is_thin ? 0 : panels_bytes(panels_of(epilogue_isa(call), b->type), b, 1));
}

static onr_status run_unpacked(const kernel_call *call)
{
    const unpacked_matmul *m = call->state;
    const view *b = &call->views[2];
    if (m->is_thin) {
        gemv_run(call, &m->thin);
        return ONR_OK;
    }
    void *panels = (char *)call->scratch + m->panels_at;
    panels_pack(panels_of(epilogue_isa(call), b->type), b, 1, panels, call->workers);
    gemm_run_on(call, panels);
    return ONR_OK;
}

static const kernel unpacked_kernel = {"matmul", sizeof(unpacked_matmul), bind_unpacked,
                                       .run = run_unpacked};

/* ---- Lowering ---- */

enum {
    LONG_DEPTH = 256
};

static dim depth_of(value x)
{
    return operand(x, 0)->shape.sizes[x->shape.rank - 1];
}

/* A panel would be mostly padding. */
static bool has_few_columns(value x)
{
    dim columns = x->shape.sizes[x->shape.rank - 1];
    const int64_t depth = dim_is_constant(depth_of(x)) ? depth_of(x)->number : INT64_MAX;
    return dim_is_constant(columns) && gemv_suits_columns(columns->number, depth);
}

/* One row by less than a panel has too few sums to hide their latency. */
static bool has_few_sums(const simd *isa, value x)
{
    dim sums = element_count(x);
    return dim_is_constant(sums) && sums->number < isa->panel_columns &&
           sums == x->shape.sizes[x->shape.rank - 1] && dim_is_constant(depth_of(x)) &&
           depth_of(x)->number >= LONG_DEPTH;
}

/* A weight's sizes are constant. */
static bool is_tiny_matrix(const simd *isa, value weight)
{
    const dim *sizes = weight->shape.sizes + weight->shape.rank - 2;
    return gemv_has_short_rows(isa, weight->type, sizes[1]->number, sizes[0]->number);
}

/* One column of results is a sum of the columns of an A that is stored transposed. */
static placement lower_left_operand(lowering *l, value x)
{
    const int last = x->shape.rank - 1;
    const placement a = lower_operand_unaligned(l, operand(x, 0));
    const bool stays =
        dim_is_always(x->shape.sizes[last], 1) && dim_is_always(a.strides[last - 1], 1);
    return stays ? lower_operand(l, operand(x, 0)) : lower_operand_rows(l, operand(x, 0));
}

/* B with its columns contiguous. */
static placement lower_columns(lowering *l, value b)
{
    const int depth_axis = b->shape.rank - 2;
    const placement stored = lower_operand_unaligned(l, b);
    const axis_order order = order_with_innermost(b->shape.rank, depth_axis);
    return dim_is_always(stored.strides[depth_axis], 1) ? lower_operand(l, b)
                                                        : lower_operand_in(l, b, &order);
}

void lower_matmul(const simd *isa, lowering *l, const group *fused)
{
    value x = fused->anchor;
    value b = operand(x, 1);
    anchor_step step = {&unpacked_kernel, .order = order_row_major()};
    if (has_few_columns(x) || (lower_is_weight(l, b) && has_few_sums(isa, x))) {
        step.operands[0] = lower_left_operand(l, x);
        step.operands[1] = lower_columns(l, b);
    } else if (x->type == ONR_TYPE_FLOAT32 && suits_dense_gradient(l, fused)) {
        lower_dense_gradient(isa, l, fused);
        return;
    } else if (lower_is_weight(l, b) && !is_tiny_matrix(isa, b)) {
        step.kernel = &matmul_kernel;
        step.operands[0] = lower_operand_rows(l, operand(x, 0));
        step.operands[1] = lower_stored_panels(isa, l, x, panels_of(isa, x->type), DEPTH_OF_MATRIX);
    } else {
        step.operands[0] = lower_operand_rows(l, operand(x, 0));
        step.operands[1] = lower_operand(l, b);
    }
    lower_with_epilogue(isa, l, fused, &step);
}

bool is_outer_product(value x)
{
    return dim_is_always(depth_of(x), 1);
}

value expand_outer_product(value x)
{
    return ir_multiply(operand(x, 0), operand(x, 1));
}

bool is_narrow_matmul(value x)
{
    return type_is_integer(x->type) && onr_type_size(x->type) < sizeof(int32_t);
}

/* Wrapping the sums to 8 or 16 bits gives what wrapping each step would. */
value expand_narrow_matmul(value x)
{
    const onr_type wide = ONR_TYPE_INT32;
    return ir_cast(ir_matmul(ir_cast(operand(x, 0), wide), ir_cast(operand(x, 1), wide)), x->type);
}
