/* Reductions, softmax, the norms and scans: steps that give a thread group to each row. */
#include "base/arithmetic.h"
#include "cuda/ops/families.h"

/* These are the same for every GPU, so that a sum's order depends only on the shape. */
enum {
    BLOCKS_TO_FILL_A_GPU = 1024,
    MIN_PER_LANE = 32, /* Elements that make a chunk worth a second launch. */
    PARTIAL_SIZE = 16
};

static int64_t blocks_for(int64_t rows, thread_group threads)
{
    return divide_up(rows, THREADS / threads.lanes);
}

/* ---- Reductions ---- */

static bool finds_index(opcode op)
{
    return op == OP_ARG_MINIMUM || op == OP_ARG_MAXIMUM;
}

static size_t bind_reduction(const kernel_call *call)
{
    reduce_arguments *arguments = call->state;
    const view views[] = {call->views[1], call->views[0]};
    const int64_t chosen = call->node->is.integers[0];
    const axis_set axes = finds_index(call->node->is.op) ? axis_bit((int)chosen) : (axis_set)chosen;
    loops_merge(views, 2, axes_between(0, views->rank) & ~axes, &arguments->kept, arguments->views);
    loops_merge(views, 1, axes, &arguments->reduced, &arguments->along);

    const int64_t rows = arguments->kept.count;
    const int64_t length = larger(arguments->reduced.count, 1);
    arguments->threads = loops_thread_group(rows, arguments->views[0].strides[0], length,
                                            arguments->along.strides[0]);
    const int64_t chunks = smaller(BLOCKS_TO_FILL_A_GPU / blocks_for(rows, arguments->threads),
                                   length / ((int64_t)arguments->threads.lanes * MIN_PER_LANE));
    arguments->chunk_length = divide_up(length, larger(chunks, 1));
    arguments->chunk_count = divide_up(length, arguments->chunk_length);
    return arguments->chunk_count > 1 ? (size_t)(rows * arguments->chunk_count * PARTIAL_SIZE) : 0;
}

static onr_status run_reduction(const kernel_call *call)
{
    reduce_arguments *arguments = call->state;
    const int64_t rows = arguments->kept.count;
    arguments->views[0].data = call->views[1].data;
    arguments->views[1].data = call->views[0].data;
    arguments->partials = call->scratch;
    onr_status status =
        queue_launch(call, function_of(call),
                     blocks_for(rows, arguments->threads) * arguments->chunk_count, arguments);
    if (status != ONR_OK || arguments->chunk_count == 1) {
        return status;
    }
    reduce_arguments merging = *arguments;
    merging.is_merging = true;
    merging.threads = loops_thread_group(rows, 1, merging.chunk_count, rows);
    return queue_launch(call, function_of(call), blocks_for(rows, merging.threads), &merging);
}

static const kernel reduction_kernel = {"reduce", sizeof(reduce_arguments), bind_reduction,
                                        .run = run_reduction};

void cuda_lower_reduction(const precision *chosen, lowering *l, value x)
{
    (void)chosen;
    const opcode op = x->is.op;
    const placement source = lower_operand(l, operand(x, 0));
    const axis_order order = order_like_operands(&source.shape, &source, 1);
    const placement placements[] = {lower_result(l, x, &order), source};
    text declarations = {0};
    declare_type(&declarations, "element", source.type);
    declare_type(&declarations, "result_element", x->type);
    declare_bool(&declarations, "SUMS", op == OP_REDUCE_SUM || op == OP_REDUCE_MEAN);
    declare_bool(&declarations, "AVERAGES", op == OP_REDUCE_MEAN);
    declare_bool(&declarations, "MULTIPLIES", op == OP_REDUCE_PRODUCT);
    declare_bool(&declarations, "WANTS_LEAST", op == OP_REDUCE_MINIMUM || op == OP_ARG_MINIMUM);
    declare_bool(&declarations, "FINDS_INDEX", finds_index(op));
    declare_bool(&declarations, "LAST_WINS", finds_index(op) && x->is.integers[1]);
    cuda_emit(l, &reduction_kernel, x,
              code_add(l, x, opcode_name(op), &declarations, source_of_reduce), placements, 2);
}

/* ---- Softmax and the normalisations ---- */

static bool is_softmax(opcode op)
{
    return op == OP_SOFTMAX || op == OP_LOG_SOFTMAX;
}

/* In the kernel's order, with the operand first. */
static void list_row_views(const kernel_call *call, view *views)
{
    for (int i = 0; i < call->view_count; i++) {
        views[i] = call->views[i < 2 ? 1 - i : i];
    }
}

static size_t bind_rows(const kernel_call *call)
{
    row_arguments *arguments = call->state;
    const recipe *is = &call->node->is;
    const int rank = call->views->rank;
    const bool is_norm = is->op == OP_LAYER_NORM || is->op == OP_RMS_NORM;
    const int axis = is_norm ? rank - 1 : (int)is->integers[0];
    view views[COUNT_OF(arguments->views)] = {0};
    list_row_views(call, views);
    loops_merge(views, call->view_count, axes_between(0, rank) & ~axis_bit(axis), &arguments->rows,
                arguments->views);
    for (int i = 0; i < call->view_count; i++) {
        arguments->steps[i] = views[i].strides[is_norm && i >= 2 ? 0 : axis];
    }
    arguments->length = views->shape[axis];
    arguments->threads = loops_thread_group(arguments->rows.count, arguments->views[0].strides[0],
                                            arguments->length, arguments->steps[0]);
    arguments->epsilon = is_norm ? is->doubles[0] : 0;
    return 0;
}

static onr_status run_rows(const kernel_call *call)
{
    row_arguments *arguments = call->state;
    view views[COUNT_OF(arguments->views)];
    list_row_views(call, views);
    loops_set_pointers(views, call->view_count, arguments->views);
    return queue_launch(call, function_of(call),
                        blocks_for(arguments->rows.count, arguments->threads), arguments);
}

static const kernel softmax_kernel = {"softmax", sizeof(row_arguments), bind_rows, .run = run_rows};
static const kernel norm_kernel = {"norm", sizeof(row_arguments), bind_rows, .run = run_rows};

void cuda_lower_rows(const precision *chosen, lowering *l, value x)
{
    (void)chosen;
    const opcode op = x->is.op;
    placement placements[4];
    const int count = cuda_place_like_first(l, x, placements);
    text declarations = {0};
    declare_type(&declarations, "element", x->type);
    declare_bool(&declarations, "IS_SOFTMAX", is_softmax(op));
    declare_bool(&declarations, "TAKES_LOGARITHM", op == OP_LOG_SOFTMAX);
    declare_bool(&declarations, "CENTRES", op == OP_LAYER_NORM);
    cuda_emit(l, is_softmax(op) ? &softmax_kernel : &norm_kernel, x,
              code_add(l, x, opcode_name(op), &declarations, source_of_softmax_norm), placements,
              count);
}

/* ---- Scans ---- */

static const kernel cumulative_kernel = {"cumulative", sizeof(row_arguments), bind_rows,
                                         .run = run_rows};

void cuda_lower_cumulative(const precision *chosen, lowering *l, value x)
{
    (void)chosen;
    const opcode op = x->is.op;
    placement placements[3];
    const int count = cuda_place_like_first(l, x, placements);
    text declarations = {0};
    declare_type(&declarations, "element", x->type);
    declare_bool(&declarations, "MULTIPLIES", op == OP_CUMULATIVE_PRODUCT);
    declare_bool(&declarations, "RECURS", op == OP_RECURRENCE);
    cuda_emit(l, &cumulative_kernel, x,
              code_add(l, x, opcode_name(op), &declarations, source_of_scan), placements, count);
}
