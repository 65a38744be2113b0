/* Binds and launches the project's own matrix products. The limits here are estimates from an
 * H100's peak rates, not from timings. */
#include <string.h>

#include "base/arithmetic.h"
#include "cuda/ops/product.h"

enum {
    SHALLOW = 64,        /* A tile takes about as long as a launch, so even a few tiles will do. */
    ENOUGH_TILES = 48,   /* To keep a good part of a GPU busy. */
    MOST_THIN_ROWS = 32, /* By a block-quantized weight, which it reads again for each few. */
    MOST_THIN_TERMS = 1 << 26,
    WARPS_DOWN = 4, /* A tile, as in cuda/kernels/tiled_product.cu. */
    WARPS_ACROSS = 2
};

/* ---- Operands ----
 *
 * Each of these turns them into views that broadcast to the result, at the start of the depth. */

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

/* ---- The launch ---- */

static const gpu_function *choose(const kernel_call *call, const own_product *own,
                                  program_header *header)
{
    const long long *counts = header->over.counts;
    const summed_axes *sum = &header->sum;
    const int64_t tiles = counts[PART_BATCH] * divide_up(counts[PART_ROWS], PRODUCT_TILE) *
                          divide_up(counts[PART_COLUMNS] * PRODUCT_PACK, PRODUCT_TILE);
    const bool is_dense = sum->steps[PRODUCT_DATA] == 1 && sum->steps[PRODUCT_WEIGHT] == 1;
    const bool is_small = view_count(call->views) <= MOST_THIN_TERMS / larger(sum->depth, 1);
    const bool is_thin = is_quantized(call->node) ? counts[PART_ROWS] <= MOST_THIN_ROWS
                                                  : is_dense && is_small && tiles < ENOUGH_TILES;
    const int64_t shallow = (int64_t)SHALLOW * (own->uses_tensor_cores ? 2 : 1);
    if (own->thin && is_thin && (is_quantized(call->node) || sum->depth > shallow || !own->tiled)) {
        const int64_t warps =
            counts[PART_BATCH] * counts[PART_COLUMNS] * divide_up(counts[PART_ROWS], THIN_ROWS);
        header->block_count = divide_up(warps, THREADS / 32);
        return own->thin;
    }
    header->block_count = tiles;
    return own->is_required || tiles >= ENOUGH_TILES || sum->depth <= shallow ? own->tiled : NULL;
}

static const gpu_function *bind_views(const kernel_call *call, const own_product *own,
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

/* The reduction's result as a row, and the warps' sums as rows to add. */
static void list_merge_views(const kernel_call *call, const own_product *own, own_launch *bound,
                             view *views)
{
    const long long *counts = bound->arguments.header.over.counts;
    const view *result = &call->views[own->views.reduction];
    const int64_t features = view_count(result);
    const int64_t rows =
        own->is_weight_right
            ? divide_up(counts[PART_ROWS], PRODUCT_TILE) * WARPS_DOWN
            : divide_up(counts[PART_COLUMNS] * PRODUCT_PACK, PRODUCT_TILE) * WARPS_ACROSS;
    summed_axes *sum = &bound->arguments.header.sum;
    sum->partials_pitch = round_up(features, PRODUCT_PACK);
    sum->partials =
        call->scratch ? (float *)((char *)call->scratch + bound->partials_offset) : NULL;
    views[0] = (view){result->data, result->type, 2, {1, features}, {0, features > 1}};
    views[1] = (view){
        sum->partials, ONR_TYPE_FLOAT32, 2, {rows, features}, {sum->partials_pitch, features > 1}};
}

static onr_status bind_merge(const kernel_call *call, const own_product *own, own_launch *bound,
                             size_t *scratch_size)
{
    view views[2];
    list_merge_views(call, own, bound, views);
    const onr_status status = program_bind_views(call, &own->merge, views, (int64_t[2]){0}, -1,
                                                 &bound->merge, scratch_size);
    const size_t size = (size_t)(views[1].shape[0] * views[1].strides[0]) * sizeof(float);
    bound->partials_offset = (size_t)round_up((int64_t)*scratch_size, DEVICE_ALIGNMENT);
    *scratch_size = bound->partials_offset + size;
    call->cost->launches++;
    call->cost->further_bytes = 2 * (double)size;
    code_want(own->merge.function);
    return status;
}

onr_status own_product_bind(const kernel_call *call, const own_product *own, own_launch *bound,
                            size_t *scratch_size)
{
    if ((!own->tiled && !own->thin) || view_count(call->views) == 0) {
        return ONR_ERROR_UNSUPPORTED;
    }
    bound->function = bind_views(call, own, &bound->arguments);
    const bool reduces = own->merge.function;
    if (!bound->function || (reduces && bound->arguments.header.over.counts[PART_BATCH] > 1)) {
        return ONR_ERROR_UNSUPPORTED;
    }
    call->cost->method = bound->function == own->thin ? "thin_product" : "tiled_product";
    code_want(bound->function);
    return reduces ? bind_merge(call, own, bound, scratch_size) : ONR_OK;
}

onr_status own_product_run(const kernel_call *call, const own_product *own, own_launch *bound)
{
    view views[2];
    if (own->merge.function) {
        list_merge_views(call, own, bound, views);
    }
    loops_set_pointers(call->views, own->views.view_count - 2, bound->arguments.views);
    const onr_status status =
        queue_launch(call, bound->function, bound->arguments.header.block_count, &bound->arguments);
    return status == ONR_OK && own->merge.function
               ? program_launch(call, &own->merge, views, 2, &bound->merge)
               : status;
}
