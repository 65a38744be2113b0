/* Softmax, log-softmax, layer norm and RMS norm. Each works on the *lines* along one axis, and
 * keeps its operand's layout, which it sees as [outer, length, inner]. A tile of lines is computed
 * as rows or as columns. One that would leave most lanes idle is transposed into scratch memory. */
#include "base/arithmetic.h"
#include "kernels/data/copy.h"
#include "kernels/gemm/epilogue.h"
#include "kernels/nn/loops.h"
#include "kernels/nn/lowerings.h"
#include "kernels/nn/tall_norm.h"
#include "kernels/pointwise/loops.h"

enum {
    VIEW_RESULT,
    VIEW_LINES,
    VIEW_SCALE,
    VIEW_BIAS
};

enum {
    PASSES = 4,        /* Roughly, over a line. */
    TILE_FLOATS = 4096 /* A tile is converted, computed and finished in the L1 cache. */
};

/* The lines are a grid of `runs` by `run_length`, and a tile is a part of one run. */
typedef struct line_tiles {
    const simd *isa;
    lines_loop *loop;
    bool has_rows;
    bool is_staged;
    bool is_tall;
    int64_t length;
    int64_t step; /* Along a line. */
    int64_t runs;
    int64_t run_stride;
    int64_t run_length;
    int64_t line_stride;
    int64_t tile_lines;
    matrix_loops result;
    bool finishes_tiles; /* Lines are the result's rows, so the epilogue can follow each tile. */
    size_t own_scratch;
    size_t worker_bytes;
} line_tiles;

/* ---- Binding ---- */

static void choose_runs(line_tiles *t, int64_t outer, int64_t inner)
{
    const int64_t lanes = t->isa->lanes;
    const bool runs_inside = inner > 1 && (2 * inner >= lanes || inner >= outer);
    t->step = inner;
    t->runs = runs_inside ? outer : inner;
    t->run_stride = runs_inside ? t->length * inner : 1;
    t->run_length = runs_inside ? inner : outer;
    t->line_stride = runs_inside ? 1 : t->length * inner;
    const bool fills_lanes = t->length >= lanes;
    t->has_rows = inner == 1 ? fills_lanes || outer < lanes : fills_lanes && 2 * inner < lanes;
    t->is_staged = t->has_rows ? inner > 1 : !runs_inside;
}

static size_t bind_lines(const kernel_call *call)
{
    line_tiles *t = call->state;
    const int64_t *sizes = call->views[VIEW_LINES].shape;
    const opcode op = call->node->is.op;
    const int64_t threads = pool_size(call->workers);
    t->isa = epilogue_isa(call);
    t->length = sizes[1];
    choose_runs(t, sizes[0], sizes[2]);
    const nn_loops *loops = t->isa->nn;
    if (op == OP_SOFTMAX || op == OP_LOG_SOFTMAX) {
        t->loop = t->has_rows ? loops->softmax_rows : loops->softmax_columns;
    } else {
        t->loop = t->has_rows ? loops->normalize_rows : loops->normalize_columns;
    }
    t->tile_lines = divide_up(TILE_FLOATS, t->length);
    if (!t->has_rows) {
        const int64_t share = divide_up(t->run_length, divide_up(threads, t->runs));
        t->tile_lines =
            smaller(round_up(t->tile_lines, t->isa->panel_columns), round_up(share, t->isa->lanes));
    }
    t->own_scratch = memory_align(epilogue_bind(call, &t->result));
    t->is_tall = t->loop == loops->normalize_columns && !t->is_staged &&
                 call->views[VIEW_LINES].type == ONR_TYPE_FLOAT32 &&
                 is_tall_norm(t->length, t->step);
    if (t->is_tall) {
        t->finishes_tiles = t->result.columns == t->step;
        return t->own_scratch + tall_norm_bytes(t->runs, t->length, t->step);
    }
    t->finishes_tiles = t->step == 1 && t->result.columns == t->length;
    t->worker_bytes =
        t->is_staged ? memory_align((size_t)(t->tile_lines * t->length) * sizeof(float)) : 0;
    return t->own_scratch + t->worker_bytes * (size_t)threads;
}

/* ---- Running ---- */

static line_parameter parameter_in(const kernel_call *call, int which)
{
    /* Adding this changes no number. */
    static const float zero = -0.0F;
    if (call->node->is.operand_count < which) {
        return (line_parameter){&zero, true};
    }
    return (line_parameter){call->views[which].data, call->views[which].strides[0] == 0};
}

/* Converts a tile into its place in the result, which is laid out like the operand. */
static void convert_tile(const line_tiles *t, const view *source, int64_t place, float *output,
                         int64_t lines)
{
    const int64_t size = (int64_t)onr_type_size(source->type);
    const char *first = (const char *)source->data + place * size;
    if (t->step == 1 || (t->line_stride == 1 && lines == t->step)) {
        t->isa->elements->convert(source->type, first, 1, ONR_TYPE_FLOAT32, output, 1,
                                  lines * t->length);
        return;
    }
    const int64_t outer_stride = t->has_rows ? t->line_stride : t->step;
    const int64_t stride = t->has_rows ? t->step : t->line_stride;
    for (int64_t i = 0; i < (t->has_rows ? lines : t->length); i++) {
        t->isa->elements->convert(source->type, first + i * outer_stride * size, stride,
                                  ONR_TYPE_FLOAT32, output + i * outer_stride, stride,
                                  t->has_rows ? t->length : lines);
    }
}

static void compute_staged(const kernel_call *call, lines_job job, int worker)
{
    const line_tiles *t = call->state;
    char *scratch = (char *)call->scratch + t->own_scratch + t->worker_bytes * (size_t)worker;
    const int64_t rows = t->has_rows ? job.count : job.length;
    const int64_t columns = t->has_rows ? job.length : job.count;
    const matrix staged = {scratch, columns, 1};
    const matrix input = {(char *)job.input, t->has_rows ? t->line_stride : t->step,
                          t->has_rows ? t->step : t->line_stride};
    const matrix output = {(char *)job.output, input.row_stride, input.column_stride};
    copy_matrix(sizeof(float), rows, columns, staged, input);
    job.input = job.output = (float *)scratch;
    job.stride = columns;
    t->loop(&job);
    copy_matrix(sizeof(float), rows, columns, output, staged);
}

/* What is the same for all the lines. */
static lines_job common_job(const kernel_call *call)
{
    const line_tiles *t = call->state;
    const recipe *is = &call->node->is;
    return (lines_job){is->op,
                       .stride = t->has_rows ? t->length : t->step,
                       .length = t->length,
                       .scale = parameter_in(call, VIEW_SCALE),
                       .bias = parameter_in(call, VIEW_BIAS),
                       .epsilon = is->double_count > 0 ? (float)is->doubles[0] : 0};
}

static void compute_tall_lines(const kernel_call *call)
{
    const line_tiles *t = call->state;
    tall_norm norm = {common_job(call), t->runs, t->finishes_tiles ? &t->result : NULL};
    norm.first.input = call->views[VIEW_LINES].data;
    norm.first.output = call->views[VIEW_RESULT].data;
    norm.first.count = t->step;
    norm.first.statistics = (float *)((char *)call->scratch + t->own_scratch);
    tall_norm_run(call, &norm);
}

static void compute_tiles(void *argument, int64_t first, int64_t end, int worker)
{
    const kernel_call *call = argument;
    const line_tiles *t = call->state;
    const view *source = &call->views[VIEW_LINES];
    const int64_t tiles = divide_up(t->run_length, t->tile_lines);
    lines_job job = common_job(call);
    for (int64_t tile = first; tile < end; tile++) {
        const int64_t line = tile % tiles * t->tile_lines;
        const int64_t place = tile / tiles * t->run_stride + line * t->line_stride;
        job.count = smaller(t->tile_lines, t->run_length - line);
        job.input = job.output = (float *)call->views[VIEW_RESULT].data + place;
        if (source->type == ONR_TYPE_FLOAT32) {
            job.input = (const float *)source->data + place;
        } else {
            convert_tile(t, source, place, job.output, job.count);
        }
        if (t->is_staged) {
            compute_staged(call, job, worker);
        } else {
            t->loop(&job);
        }
        if (t->finishes_tiles) {
            epilogue_run(call, &t->result, (region){line, 0, job.count, t->length}, worker);
        }
    }
}

static onr_status run_lines(const kernel_call *call)
{
    const line_tiles *t = call->state;
    if (t->is_tall) {
        compute_tall_lines(call);
    } else {
        run_ranges(call->workers, t->runs * divide_up(t->run_length, t->tile_lines),
                   PASSES * smaller(t->tile_lines, t->run_length) * t->length, compute_tiles,
                   (void *)call);
    }
    if (!t->finishes_tiles) {
        epilogue_run_all(call, &t->result);
    }
    return ONR_OK;
}

static const kernel softmax_kernel = {"softmax", sizeof(line_tiles), bind_lines, .run = run_lines};
static const kernel norm_kernel = {"norm", sizeof(line_tiles), bind_lines, .run = run_lines};

/* ---- Lowering ---- */

/* `dense` as [outer, length, inner]. */
static placement as_lines(graph *g, const placement *dense, const axis_order *order, int axis)
{
    placement lines = placement_arranged(dense, order);
    int place = 0;
    while (order->axes[place] != axis) {
        place++;
    }
    const dim sizes[] = {shape_product(g, &lines.shape, 0, place), lines.shape.sizes[place],
                         shape_product(g, &lines.shape, place + 1, lines.shape.rank)};
    lines.shape = shape_from_dims(g, COUNT_OF(sizes), sizes);
    lines.strides[0] = dim_multiply(sizes[1], sizes[2]);
    lines.strides[1] = sizes[2];
    lines.strides[2] = g->dims->one;
    return lines;
}

placement lower_line_parameter(lowering *l, value x)
{
    const placement now = lower_operand(l, x);
    return dim_is_always(now.strides[0], 0) ? now : lower_operand_rows(l, x);
}

static void lower_lines(const simd *isa, lowering *l, const group *fused, const kernel *k, int axis)
{
    value x = fused->anchor;
    placement input = lower_operand(l, stored_operand(fused));
    anchor_step step = {k, placement_order(&input), .lacks_finish = true};
    if (!placement_is_dense(&input, &step.order)) {
        step.order = order_ending_with(&step.order, x->shape.rank, axis_bit(axis));
        input = lower_operand_in(l, stored_operand(fused), &step.order);
    }
    step.operands[0] = as_lines(x->graph, &input, &step.order, axis);
    step.operands[1] =
        x->is.operand_count > 1 ? lower_line_parameter(l, operand(x, 1)) : step.operands[0];
    if (x->is.operand_count > 2) {
        step.extras[step.extra_count++] = lower_line_parameter(l, operand(x, 2));
    }
    lower_with_epilogue(isa, l, fused, &step);
}

void lower_softmax(const simd *isa, lowering *l, const group *fused)
{
    lower_lines(isa, l, fused, &softmax_kernel, (int)fused->anchor->is.integers[0]);
}

void lower_norm(const simd *isa, lowering *l, const group *fused)
{
    lower_lines(isa, l, fused, &norm_kernel, fused->anchor->shape.rank - 1);
}
