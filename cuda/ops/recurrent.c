/* RNN, GRU and LSTM layers of the usual form, as one launch for all their steps. */
#include "graph/composites/recurrent.h"
#include "cuda/ops/families.h"

enum {
    /* Each block reads all the weights in each step, so a large layer is left to matmuls. */
    MOST_WEIGHTS = 1 << 18,
    GRADIENTS = BY_SUMS + 1
};

typedef struct recurrent_parameters {
    const gpu_function *function;
    int projections; /* The view of their shape. */
} recurrent_parameters;

static const cell_traits *traits_of(value x)
{
    return &cell_kinds[x->is.integers[0]];
}

/* Both passes have their weights second, though one has them transposed. */
static dim hidden_size(value x)
{
    return operand(x, 1)->shape.sizes[x->is.op == OP_RECURRENT_GRADIENT ? 2 : 1];
}

bool cuda_accepts_recurrent(value x)
{
    dim hidden = hidden_size(x);
    return x->type == ONR_TYPE_FLOAT32 && dim_is_constant(hidden) && hidden->number > 0 &&
           hidden->number <= MOST_WEIGHTS / hidden->number / traits_of(x)->gate_count &&
           (x->is.op == OP_RECURRENT_GRADIENT || recurrent_has_closed_form(x));
}

static onr_status run_recurrent(const kernel_call *call)
{
    const recurrent_parameters *parameters = call->parameters;
    const int64_t *sizes = call->views[parameters->projections].shape;
    recurrent_arguments arguments = {.steps = sizes[1], .directions = sizes[0], .batch = sizes[2]};
    for (int i = 0; i < call->view_count; i++) {
        arguments.views[i] = call->views[i].data;
    }
    return queue_launch(call, parameters->function, sizes[0] * sizes[2], &arguments);
}

/* The kernels read their weights in 16-byte accesses. */
static int place_operands(lowering *l, value x, placement *placements)
{
    const axis_order order = order_row_major();
    for (int i = 0; i < x->is.operand_count; i++) {
        placements[i] = lower_operand_in(l, operand(x, i), &order);
        if (i == RECURRENT_WEIGHTS && !dim_is_always(placements[i].offset, 0)) {
            placements[i] = cuda_convert(l, x, &placements[i], x->type);
        }
    }
    return x->is.operand_count;
}

static void write_cell(text *out, value x, int lengths)
{
    declare_bool(out, "IS_RNN", x->is.integers[0] == CELL_RNN);
    declare_bool(out, "IS_GRU", x->is.integers[0] == CELL_GRU);
    declare_number(out, "GATES", traits_of(x)->gate_count);
    declare_number(out, "STATES", traits_of(x)->state_count);
    declare_number(out, "HIDDEN", (int)hidden_size(x)->number);
    declare_bool(out, "IS_REVERSED", x->is.integers[1]);
    declare_number(out, "LENGTHS", lengths);
    text_print(out, "%s", source_of_recurrent_cell);
}

void cuda_lower_recurrent(const precision *chosen, lowering *l, value x)
{
    static const kernel recurrent_kernel = {"recurrent", .run = run_recurrent};
    static const char *const names[] = {"PROJECTIONS", "WEIGHTS", "INITIAL", "BIAS"};
    (void)chosen;
    const axis_order order = order_row_major();
    const shape whole = recurrent_shape(x);
    value states = lower_take_variant(l, x, OP_RECURRENT);
    value gates = lower_take_variant(l, x, OP_RECURRENT_GATES);
    const int first = gates ? 2 : 1;
    placement placements[RECURRENT_VIEWS];
    const int count = first + place_operands(l, x, placements + first);
    placements[0] =
        states ? lower_result(l, states, &order) : lower_temporary(l, x->type, &whole, &order);
    if (gates) {
        placements[1] = lower_result(l, gates, &order);
    }
    text source = {0};
    write_cell(&source, x, x->is.operand_count > RECURRENT_LENGTHS ? count - 1 : 0);
    declare_number(&source, "SLOTS", first - 1);
    for (int i = 0; i < RECURRENT_LENGTHS; i++) {
        declare_number(&source, names[i], first + i);
    }
    const recurrent_parameters parameters = {
        code_add(l, x, "recurrent", &source, source_of_recurrent), first + RECURRENT_PROJECTIONS};
    lower_emit(l, &recurrent_kernel, x, &parameters, sizeof parameters, placements, count);
    lower_set_result_count(l, first);
}

void cuda_lower_recurrent_gradient(const precision *chosen, lowering *l, value x)
{
    static const kernel gradient_kernel = {"recurrent_gradient", .run = run_recurrent,
                                           .further_results = GRADIENTS - 1};
    (void)chosen;
    const axis_order order = order_row_major();
    placement placements[RECURRENT_VIEWS];
    const int count = GRADIENTS + place_operands(l, x, placements + GRADIENTS);
    for (int result = 0; result < GRADIENTS; result++) {
        const shape s = recurrent_gradient_shape(x, result);
        placements[result] = result == BY_SUMS && x->is.integers[0] != CELL_GRU
                                 ? placements[BY_PROJECTIONS]
                                 : lower_sibling_result(l, x, result, &s, &order);
    }
    text source = {0};
    write_cell(&source, x, x->is.operand_count > BACKWARD_LENGTHS ? count - 1 : 0);
    const recurrent_parameters parameters = {
        code_add(l, x, "recurrent_gradient", &source, source_of_recurrent_gradient),
        BY_PROJECTIONS};
    lower_emit(l, &gradient_kernel, x, &parameters, sizeof parameters, placements, count);
}
