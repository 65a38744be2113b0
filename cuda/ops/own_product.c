/* The project's own kernels for matrix products. A library's arithmetic is faster, so they serve
 * where a separate pass for the epilogue would cost more than that gains, and for block-quantized
 * weights. The limits here are estimates from an H100's peak rates, not from timings. */
#include "base/arithmetic.h"
#include "cuda/ops/product.h"
#include "graph/build.h"
#include "graph/composites/block_matmul.h"
#include "graph/ops/window.h"

enum {
    DEEPEST = 512,
    DEEPEST_ON_TENSOR_CORES = 192
};

static dim depth_of(value x)
{
    const shape *weight = &operand(x, 1)->shape;
    if (x->is.op == OP_CONVOLUTION) {
        return shape_product(x->graph, weight, 1, weight->rank);
    }
    return operand(x, 0)->shape.sizes[is_windowed(x->is.op) ? 1 : x->shape.rank - 1];
}

static bool has_one_pixel(value x)
{
    return dim_is_always(shape_product(x->graph, &x->shape, 2, x->shape.rank), 1);
}

static bool is_within(const precision *chosen, value x, int share)
{
    dim depth = depth_of(x);
    const bool uses_tensor_cores = is_half(x->type) || chosen->allows_tf32;
    return dim_is_constant(depth) &&
           depth->number <= (uses_tensor_cores ? DEEPEST_ON_TENSOR_CORES : DEEPEST) / share;
}

static bool is_shallow_enough(const precision *chosen, value x)
{
    return is_within(chosen, x, 1);
}

/* Its lanes read along the depth, so that must be where the operands are dense. */
static bool may_be_thin(value x)
{
    return x->is.op == OP_MATMUL || x->is.op == OP_BLOCK_MATMUL ||
           (x->is.op == OP_CONVOLUTION && has_pixel_window(x));
}

bool own_product_suits(const precision *chosen, value x)
{
    if (x->type != ONR_TYPE_FLOAT32 && !is_half(x->type)) {
        return false;
    }
    if (is_windowed(x->is.op) && (window_of(x).groups != 1 || !has_planar_window(x) ||
                                  (has_window(x) && x->is.op != OP_CONVOLUTION) ||
                                  !dim_is_constant(operand(x, 1)->shape.sizes[1]))) {
        return false;
    }
    return is_quantized(x) || may_be_thin(x) || is_shallow_enough(chosen, x);
}

bool own_product_keeps_members(const precision *chosen, value x)
{
    return own_product_suits(chosen, x) && is_within(chosen, x, 2) &&
           !(is_windowed(x->is.op) && has_one_pixel(x));
}

/* A library fuses additions itself, and then the sum is better left apart. */
static bool only_adds(const group *fused)
{
    bool adds = fused->anchor->is.op != OP_CONVOLUTION_INPUT_GRADIENT;
    for (int i = 0; i < fused->member_count; i++) {
        adds &= fused->members[i]->is.op == OP_ADD || fused->members[i]->is.op == OP_CAST;
    }
    return adds || fused->member_count == 0;
}

bool own_product_takes_reduction(const precision *chosen, const group *fused, value reduction)
{
    value x = fused->anchor;
    if ((x->is.op != OP_MATMUL && x->is.op != OP_CONVOLUTION_INPUT_GRADIENT) ||
        reduction->is.op != OP_REDUCE_SUM || !own_product_suits(chosen, x) ||
        !is_shallow_enough(chosen, x) || only_adds(fused) ||
        (reduction->type != ONR_TYPE_FLOAT32 && !is_half(reduction->type))) {
        return false;
    }
    const int features = x->is.op == OP_MATMUL ? x->shape.rank - 1 : 1;
    return dim_is_always(shape_product(x->graph, &reduction->shape, 0, features), 1) &&
           reduction->shape.sizes[features] == x->shape.sizes[features] &&
           dim_is_always(shape_product(x->graph, &reduction->shape, features + 1, x->shape.rank),
                         1);
}

/* ---- Lowering ---- */

static bool has_weight_on_right(value x, const product_form *form)
{
    return !is_windowed(x->is.op) || form->parameters.is_channels_last || has_one_pixel(x);
}

static void divide_axes(value x, const product_form *form, own_product *own)
{
    const int rank = x->shape.rank;
    const axis_set features = axis_bit(form->feature_axis);
    axis_set others = axes_between(0, rank) & ~features;
    for (int axis = 0; x->is.op == OP_MATMUL && axis < rank - 2; axis++) {
        others &= dim_is_always(operand(x, 1)->shape.sizes[axis], 1) ? others : ~axis_bit(axis);
    }
    const bool is_on_right = has_weight_on_right(x, form);
    own->rows = is_on_right ? others : features;
    own->columns = is_on_right ? features : others;
    own->packed_axis = is_on_right ? form->feature_axis : rank - 1;
}

static void declare_weight(text *out, value x, int weight)
{
    const block_weight w = is_quantized(x) ? block_weight_of(x) : (block_weight){.format.size = 1};
    declare_number(out, "BITS", w.format.bits);
    declare_number(out, "CODES_PER_ELEMENT",
                   w.codes && w.codes->type == ONR_TYPE_UINT8 ? 8 / w.format.bits : 1);
    declare_number(out, "BLOCK_SIZE", (int)w.format.size);
    declare_number(out, "MIDDLE_CODE", w.codes ? block_default_zero_point(&w) : 0);
    declare_bool(out, "IS_TRANSPOSED", x->is.op == OP_BLOCK_MATMUL_GRADIENT);
    declare_number(out, "WEIGHT", weight);
    declare_number(out, "SCALES", weight + (w.scales != NULL));
    declare_number(out, "ZERO_POINTS", weight + (w.zero_points ? 2 : 0));
}

static void write_lines(text *out, program_builder *b, const product_form *form, int first)
{
    value x = b->fused->anchor;
    program_write(out, b, 2);
    declare_number(out, "DATA", first + PRODUCT_DATA);
    declare_weight(out, x, first + PRODUCT_WEIGHT);
    declare_number(out, "Y", b->count);
    declare_number(out, "X", b->count + 1);
    declare_bool(out, "WEIGHT_IS_RIGHT", has_weight_on_right(x, form));
    declare_bool(out, "CHANNELS_LAST", form->parameters.is_channels_last);
    declare_number(out, "CHANNELS",
                   has_window(x) ? (int)larger(operand(x, 1)->shape.sizes[1]->number, 1) : 1);
    declare_window(out, has_window(x) ? x : NULL);
    text_print(out, "%s", source_of_product_lines);
}

static program write_merge(const program_builder *b)
{
    placement pair[] = {b->placements[b->made.reduction], b->placements[0]};
    pair[1].type = ONR_TYPE_FLOAT32;
    text source = {0};
    program merge = program_start_fixed(&source, pair, 2, 1);
    merge.lead = 1;
    merge.reduction = 0;
    text_print(&source, "%s", source_of_partial_sums);
    program_declare_reduction(&source, b->fused->reduction, merge.reduction);
    merge.function = code_offer(b->lowering, b->fused->result, "reduce", &source, source_of_reduce);
    return merge;
}

own_product own_product_write(const precision *chosen, program_builder *b, const product_form *form)
{
    value x = b->fused->anchor;
    own_product own = {.first_operand = b->count - x->is.operand_count,
                       .is_required = is_quantized(x) || program_scales_sums(b->fused)};
    divide_axes(x, form, &own);
    b->made.pack = PRODUCT_PACK;
    text source = {0};
    if (own.is_required || is_shallow_enough(chosen, x)) {
        write_lines(&source, b, form, own.first_operand);
        own.uses_tensor_cores = cuda_write_tiles(&source, chosen, x->type);
        declare_bool(&source, "SUMS_FEATURES", b->fused->reduction);
        own.tiled = code_offer(b->lowering, x, "tiled_product", &source, source_of_tiled_product);
    }
    if (b->fused->reduction) {
        own.merge = write_merge(b);
    } else if (may_be_thin(x)) {
        write_lines(&source, b, form, own.first_operand);
        own.thin = code_offer(b->lowering, x, "thin_product", &source, source_of_thin_product);
    }
    own.views = b->made;
    own.is_weight_right = has_weight_on_right(x, form);
    return own;
}
