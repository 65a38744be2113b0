/* Softmax, the norms, their gradients, cross-entropy and scans: steps that give a thread group to
 * each row. */
#include "base/arithmetic.h"
#include "cuda/ops/families.h"
#include "graph/build.h"
#include "graph/composites/training.h"

enum {
    SCAN_TILE = 4,          /* Elements of a lane, as in cuda/kernels/scan.cu. */
    TILES_PER_CHUNK = 8,    /* The fewest that make a second launch worth while. */
    MOST_SCAN_CHUNKS = 256, /* Each joins the aggregates of all before it. */
    AGGREGATE_SIZE = 16
};

typedef struct row_parameters {
    const gpu_function *function;
    int axis;
    int lead; /* The first operand's view. */
    double epsilon;
} row_parameters;

static size_t bind_rows(const kernel_call *call)
{
    const row_parameters *parameters = call->parameters;
    row_arguments *arguments = call->state;
    const view *lead = &call->views[parameters->lead];
    view views[1 + MAX_ROW_VIEWS] = {*lead};
    strided strides[1 + MAX_ROW_VIEWS] = {0};
    for (int i = 0; i < call->view_count; i++) {
        views[1 + i] = call->views[i];
        arguments->steps[i] = stride_along(&call->views[i], lead->rank, parameters->axis);
    }
    loops_merge(views, 1 + call->view_count,
                axes_between(0, lead->rank) & ~axis_bit(parameters->axis), &arguments->rows,
                strides);
    for (int i = 0; i < call->view_count; i++) {
        arguments->views[i] = strides[1 + i];
    }
    arguments->length = lead->shape[parameters->axis];
    arguments->threads = loops_thread_group(arguments->rows.count, strides->strides[0],
                                            arguments->length, lead->strides[parameters->axis]);
    arguments->epsilon = parameters->epsilon;
    arguments->chunk_count = 1;
    return 0;
}

static onr_status run_rows(const kernel_call *call)
{
    row_arguments *arguments = call->state;
    loops_set_pointers(call->views, call->view_count, arguments->views);
    const int64_t blocks = loops_blocks_for(arguments->rows.count, arguments->threads);
    return queue_launch(call, function_of(call), blocks * arguments->chunk_count, arguments);
}

/* A step while it is being lowered. */
typedef struct row_step {
    value node;
    int result_count;
    int count;
    placement placements[MAX_ROW_VIEWS];
    axis_order order; /* The first operand's. */
    text source;
} row_step;

static row_step open_rows(lowering *l, value x, int result_count)
{
    row_step s = {x, .result_count = result_count};
    s.count = result_count + cuda_read_operands(l, x, s.placements + result_count);
    s.order = order_like_operands(&operand(x, 0)->shape, s.placements + result_count, 1);
    return s;
}

static row_step open_with_result(lowering *l, value x)
{
    row_step s = open_rows(l, x, 1);
    s.placements[0] = lower_result(l, lower_take_narrowing(l, x), &s.order);
    return s;
}

static void emit_rows(lowering *l, row_step *s, const kernel *k, row_parameters parameters,
                      const char *source)
{
    declare_views(&s->source, s->count, s->placements, s->count);
    declare_type(&s->source, "element", s->node->type);
    text_print(&s->source, "typedef as<element>::wide wide;\n%s",
               source == source_of_scan ? "" : source_of_rows);
    parameters.function = code_add(l, s->node, opcode_name(s->node->is.op), &s->source, source);
    parameters.lead = s->result_count;
    lower_emit(l, k, s->node, &parameters, sizeof parameters, s->placements, s->count);
    lower_set_result_count(l, s->result_count);
}

#define ROW_STEP sizeof(row_arguments), bind_rows, .run = run_rows

void cuda_lower_softmax(const precision *chosen, lowering *l, value x)
{
    static const kernel forward = {"softmax", ROW_STEP};
    static const kernel backward = {"softmax_gradient", ROW_STEP};
    (void)chosen;
    const bool is_gradient = x->is.op == OP_SOFTMAX_GRADIENT;
    row_step s = open_with_result(l, x);
    declare_bool(&s.source, "TAKES_LOGARITHM",
                 (is_gradient ? x->is.integers[1] : x->is.op) == OP_LOG_SOFTMAX);
    emit_rows(l, &s, is_gradient ? &backward : &forward,
              (row_parameters){.axis = (int)x->is.integers[0]},
              is_gradient ? source_of_softmax_gradient : source_of_softmax);
}

static row_parameters norm_parameters(value x)
{
    return (row_parameters){.axis = operand(x, 0)->shape.rank - 1, .epsilon = x->is.doubles[0]};
}

void cuda_lower_norm(const precision *chosen, lowering *l, value x)
{
    static const kernel norm_kernel = {"norm", ROW_STEP};
    (void)chosen;
    row_step s = open_with_result(l, x);
    declare_bool(&s.source, "CENTRES", x->is.op == OP_LAYER_NORM);
    emit_rows(l, &s, &norm_kernel, norm_parameters(x), source_of_norm);
}

static shape one_for_each_row(value x)
{
    shape s = x->shape;
    s.sizes[s.rank - 1] = x->graph->dims->one;
    return s;
}

void cuda_lower_norm_gradient(const precision *chosen, lowering *l, value x)
{
    static const kernel gradient_kernel = {"norm_gradient", ROW_STEP};
    (void)chosen;
    const shape column = one_for_each_row(operand(x, 0));
    row_step s = open_rows(l, x, 3);
    s.placements[0] = cuda_sibling_result(l, x, NORM_BY_INPUT, &operand(x, 0)->shape, &s.order);
    s.placements[1] = lower_sibling_result(l, x, NORM_MEAN, &column, &s.order);
    s.placements[2] = lower_sibling_result(l, x, NORM_FACTOR, &column, &s.order);
    declare_bool(&s.source, "CENTRES", x->is.integers[0] == OP_LAYER_NORM);
    emit_rows(l, &s, &gradient_kernel, norm_parameters(x), source_of_norm_gradient);
}

void cuda_lower_cross_entropy(const precision *chosen, lowering *l, value x)
{
    static const kernel entropy_kernel = {"cross_entropy", ROW_STEP};
    (void)chosen;
    value logits = operand(x, ENTROPY_LOGITS);
    const shape column = one_for_each_row(logits);
    row_step s = open_rows(l, x, 2);
    s.placements[0] = cuda_sibling_result(l, x, ENTROPY_GRADIENT, &logits->shape, &s.order);
    s.placements[1] = lower_sibling_result(l, x, ENTROPY_LOSSES, &column, &s.order);
    emit_rows(l, &s, &entropy_kernel, (row_parameters){.axis = logits->shape.rank - 1},
              source_of_cross_entropy);
}

/* ---- Scans ---- */

static size_t bind_scan(const kernel_call *call)
{
    row_arguments *arguments = call->state;
    bind_rows(call);
    const int64_t tile = (int64_t)arguments->threads.lanes * SCAN_TILE;
    const int64_t blocks = loops_blocks_for(arguments->rows.count, arguments->threads);
    const int64_t chunks = smaller(
        loops_chunk_count(blocks, arguments->length, tile * TILES_PER_CHUNK), MOST_SCAN_CHUNKS);
    arguments->chunk_length = round_up(divide_up(arguments->length, chunks), tile);
    arguments->chunk_count = divide_up(arguments->length, arguments->chunk_length);
    if (arguments->chunk_count == 1) {
        return 0;
    }
    call->cost->launches = 2;
    return (size_t)(arguments->rows.count * arguments->chunk_count * AGGREGATE_SIZE);
}

static onr_status run_scan(const kernel_call *call)
{
    row_arguments *arguments = call->state;
    arguments->partials = call->scratch;
    arguments->finds_partials = arguments->chunk_count > 1;
    const onr_status status = arguments->finds_partials ? run_rows(call) : ONR_OK;
    arguments->finds_partials = false;
    return status == ONR_OK ? run_rows(call) : status;
}

void cuda_lower_cumulative(const precision *chosen, lowering *l, value x)
{
    static const kernel scan_kernel = {"cumulative", sizeof(row_arguments), bind_scan,
                                       .run = run_scan};
    (void)chosen;
    row_step s = open_with_result(l, x);
    declare_bool(&s.source, "MULTIPLIES", x->is.op == OP_CUMULATIVE_PRODUCT);
    declare_bool(&s.source, "RECURS", x->is.op == OP_RECURRENCE);
    emit_rows(l, &s, &scan_kernel, (row_parameters){.axis = (int)x->is.integers[0]},
              source_of_scan);
}
