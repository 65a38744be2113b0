/* The project's own kernels for matrix products. A library's arithmetic is faster, so they serve
 * where a separate pass for the epilogue would cost more than that gains, and for block-quantized
 * weights. The limits here are estimates from an H100's peak rates, not from timings. */
#include <string.h>

#include "base/arithmetic.h"
#include "cuda/ops/product.h"
#include "graph/build.h"
#include "graph/composites/block_matmul.h"
#include "graph/ops/window.h"

enum {
    DEEPEST = 512,
    DEEPEST_ON_TENSOR_CORES = 192,
    SHALLOW = 64,      /* A tile takes about as long as a launch, so even a few tiles will do. */
    ENOUGH_TILES = 48, /* To keep a good part of a GPU busy. */
    MOST_THIN_TERMS = 1 << 26
};

static bool is_quantized(value x)
{
    return x->is.op == OP_BLOCK_MATMUL || x->is.op == OP_BLOCK_MATMUL_GRADIENT;
}

static bool has_window(value x)
{
    return is_windowed(x->is.op) && !has_pixel_window(x);
}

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

static bool is_shallow_enough(const precision *chosen, value x)
{
    dim depth = depth_of(x);
    const bool uses_tensor_cores = is_half(x->type) || chosen->allows_tf32;
    return dim_is_constant(depth) &&
           depth->number <= (uses_tensor_cores ? DEEPEST_ON_TENSOR_CORES : DEEPEST);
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

own_product own_product_write(const precision *chosen, program_builder *b, const product_form *form)
{
    value x = b->fused->anchor;
    own_product own = {.first_operand = b->count - x->is.operand_count};
    divide_axes(x, form, &own);
    b->made.pack = PRODUCT_PACK;
    text source = {0};
    if (is_quantized(x) || is_shallow_enough(chosen, x)) {
        write_lines(&source, b, form, own.first_operand);
        own.uses_tensor_cores = cuda_write_tiles(&source, chosen, x->type);
        own.tiled = code_offer(b->lowering, x, "tiled_product", &source, source_of_tiled_product);
    }
    if (may_be_thin(x)) {
        write_lines(&source, b, form, own.first_operand);
        own.thin = code_offer(b->lowering, x, "thin_product", &source, source_of_thin_product);
    }
    own.views = b->made;
    return own;
}

/* ---- Binding ----
 *
 * Each of these turns the operands into views of the result's rank, at the start of the depth. */

static void take_depth(view *v, int axis, long long *step)
{
    *step = v->strides[axis];
    v->strides[axis] = 0;
}

static void spread_matrices(view *operands, summed_axes *sum)
{
    const int last = operands->rank - 1;
    sum->depth = operands[PRODUCT_DATA].shape[last];
    take_depth(&operands[PRODUCT_DATA], last, &sum->steps[PRODUCT_DATA]);
    take_depth(&operands[PRODUCT_WEIGHT], last - 1, &sum->steps[PRODUCT_WEIGHT]);
}

static void spread_blocks(const kernel_call *call, view *operands, view *column, summed_axes *sum)
{
    const int last = operands->rank - 1;
    const bool is_transposed = call->node->is.op == OP_BLOCK_MATMUL_GRADIENT;
    sum->depth = operands[PRODUCT_DATA].shape[last];
    take_depth(&operands[PRODUCT_DATA], last, &sum->steps[PRODUCT_DATA]);
    for (int i = PRODUCT_WEIGHT; i < call->node->is.operand_count; i++) {
        const int64_t row_step = operands[i].strides[0];
        sum->steps[i] = is_transposed ? row_step : 1;
        operands[i] =
            (view){.type = operands[i].type, .rank = 1, .strides = {is_transposed ? 0 : row_step}};
    }
    column->strides[0] = is_transposed;
}

static bool spread_images(const kernel_call *call, view *operands, view *coordinates,
                          summed_axes *sum)
{
    view *image = &operands[PRODUCT_DATA];
    view *filter = &operands[PRODUCT_WEIGHT];
    const int summed = call->node->is.op == OP_CONVOLUTION;
    const bool is_window = has_window(call->node);
    const bool fits = !is_window || describe_image(call, image, coordinates, sum);
    sum->depth = view_count(filter) / filter->shape[1 - summed];
    take_depth(image, 1, &sum->steps[PRODUCT_DATA]);
    sum->steps[PRODUCT_WEIGHT] = is_window ? 1 : filter->strides[summed];
    *filter = (view){
        .type = filter->type, .rank = filter->rank, .strides = {0, filter->strides[1 - summed]}};
    for (int axis = 2; is_window && axis < image->rank; axis++) {
        image->strides[axis] = 0;
    }
    return fits;
}

static const gpu_function *choose(const kernel_call *call, const own_product *own,
                                  program_header *header)
{
    const long long *counts = header->over.counts;
    const summed_axes *sum = &header->sum;
    const int64_t tiles = counts[PART_BATCH] * divide_up(counts[PART_ROWS], PRODUCT_TILE) *
                          divide_up(counts[PART_COLUMNS] * PRODUCT_PACK, PRODUCT_TILE);
    const bool is_dense = sum->steps[PRODUCT_DATA] == 1 && sum->steps[PRODUCT_WEIGHT] == 1;
    const bool is_small = view_count(call->views) <= MOST_THIN_TERMS / larger(sum->depth, 1);
    const bool is_thin = is_quantized(call->node)
                             ? counts[PART_ROWS] <= 2 * (int64_t)THIN_ROWS || is_small
                             : is_dense && is_small && tiles < ENOUGH_TILES;
    const int64_t shallow = (int64_t)SHALLOW * (own->uses_tensor_cores ? 2 : 1);
    if (own->thin && is_thin && (is_quantized(call->node) || sum->depth > shallow || !own->tiled)) {
        const int64_t warps =
            counts[PART_BATCH] * counts[PART_COLUMNS] * divide_up(counts[PART_ROWS], THIN_ROWS);
        header->block_count = divide_up(warps, THREADS / 32);
        return own->thin;
    }
    header->block_count = tiles;
    return is_quantized(call->node) || tiles >= ENOUGH_TILES || sum->depth <= shallow ? own->tiled
                                                                                      : NULL;
}

const gpu_function *own_product_bind(const kernel_call *call, const own_product *own,
                                     program_arguments *bound)
{
    const int count = own->views.view_count - 2;
    view views[MAX_PROGRAM_VIEWS];
    int64_t offsets[MAX_PROGRAM_VIEWS] = {0};
    memcpy(views, call->views, (size_t)count * sizeof(view));
    memcpy(offsets, call->offsets, (size_t)count * sizeof(int64_t));
    views[count] = views[count + 1] = (view){.type = ONR_TYPE_INT64, .rank = 1};
    view *operands = views + own->first_operand;
    summed_axes *sum = &bound->header.sum;
    if (is_quantized(call->node)) {
        spread_blocks(call, operands, &views[count + 1], sum);
    } else if (call->node->is.op == OP_MATMUL) {
        spread_matrices(operands, sum);
    } else if (!spread_images(call, operands, views + count, sum)) {
        return NULL;
    }
    for (int i = PRODUCT_DATA; i <= PRODUCT_WEIGHT; i++) {
        const bool is_aligned =
            view_is_aligned(&operands[i], offsets[own->first_operand + i], -1, WIDEST_ACCESS);
        sum->wide |= (uint64_t)(is_aligned && sum->steps[i] == 1) << i;
    }
    const axis_set batch = axes_between(0, views->rank) & ~(own->rows | own->columns);
    const nest_views wanted = {
        views,        views,           offsets, count + 2, {own->columns, own->rows, batch},
        PRODUCT_PACK, own->packed_axis};
    loops_nest(&wanted, &bound->header.over, bound->views);
    return choose(call, own, &bound->header);
}
