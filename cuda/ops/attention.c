/* Lowers attention and its gradient to the flash attention kernels of cuda/kernels/. */
#include "graph/composites/attention.h"
#include "base/arithmetic.h"
#include "cuda/ops/families.h"
#include "graph/build.h"

enum {
    WIDTH_STEP = 8, /* Threads keep their sums in registers, so kernels are compiled for a width. */
    MOST_DECODED_QUERIES = 4,
    GRADIENTS = ATTENTION_MASK
};

typedef struct attention_parameters {
    const gpu_function *in_tiles;
    const gpu_function *by_query; /* NULL where statistics are wanted. */
    int first_operand;
    int output; /* The view with the shape of the forward pass's result. */
} attention_parameters;

static dim width_of(value x)
{
    return x->shape.sizes[x->shape.rank - 1];
}

static bool is_narrow(value x)
{
    return dim_is_constant(width_of(x)) && width_of(x)->number <= MAX_ATTENTION_WIDTH;
}

bool cuda_accepts_attention(value x)
{
    return x->type != ONR_TYPE_FLOAT64 && is_narrow(operand(x, ATTENTION_VALUES));
}

bool cuda_accepts_attention_gradient(value x)
{
    value keys = operand(x, ATTENTION_KEYS);
    return cuda_accepts_attention(x) && is_narrow(keys) && width_of(keys)->number > 0 &&
           result_index(x) < GRADIENTS;
}

/* ---- The steps ---- */

static void bind_heads(const kernel_call *call, axis_set axes)
{
    const attention_parameters *parameters = call->parameters;
    attention_arguments *arguments = call->state;
    const view *output = &call->views[parameters->output];
    const view *keys = &call->views[parameters->first_operand + ATTENTION_KEYS];
    const int rows = output->rank - 2;
    loops_merge(call->views, call->view_count, axes, &arguments->heads, arguments->views);
    for (int i = 0; i < call->view_count; i++) {
        const view *v = &call->views[i];
        arguments->row_steps[i] = v->strides[rows];
        arguments->column_steps[i] = v->strides[rows + 1];
        const bool is_wide = v->strides[rows + 1] == 1 &&
                             view_is_aligned(v, call->offsets[i], rows + 1, WIDEST_ACCESS);
        arguments->wide |= (uint64_t)is_wide << i;
    }
    arguments->queries = output->shape[rows];
    arguments->width = output->shape[rows + 1];
    arguments->keys = keys->shape[rows];
    arguments->depth = keys->shape[rows + 1];
    arguments->scale = (float)call->node->is.doubles[0];
    arguments->softcap = (float)call->node->is.doubles[1];
}

static bool goes_by_query(const kernel_call *call)
{
    return ((const attention_parameters *)call->parameters)->by_query &&
           ((const attention_arguments *)call->state)->queries <= MOST_DECODED_QUERIES;
}

static size_t bind_attention(const kernel_call *call)
{
    const attention_parameters *parameters = call->parameters;
    bind_heads(call, axes_between(0, call->views->rank - 2));
    code_want(goes_by_query(call) ? parameters->by_query : parameters->in_tiles);
    code_want_if_sizes_vary(call->node, parameters->by_query);
    code_want_if_sizes_vary(call->node, parameters->in_tiles);
    return 0;
}

static onr_status run_attention(const kernel_call *call)
{
    const attention_parameters *parameters = call->parameters;
    attention_arguments *arguments = call->state;
    const bool is_by_query = goes_by_query(call);
    loops_set_pointers(call->views, call->view_count, arguments->views);
    return queue_launch(call, is_by_query ? parameters->by_query : parameters->in_tiles,
                        arguments->heads.count *
                            divide_up(arguments->queries, is_by_query ? 1 : ATTENTION_TILE),
                        arguments);
}

static size_t bind_gradient(const kernel_call *call)
{
    attention_arguments *arguments = call->state;
    const view *by_queries = &call->views[ATTENTION_QUERIES];
    const int last_head = by_queries->rank - 3;
    const bool is_grouped = last_head >= 0 && call->views[ATTENTION_KEYS].shape[last_head] !=
                                                  by_queries->shape[last_head];
    bind_heads(call, axes_between(0, last_head + !is_grouped));
    arguments->group_size = is_grouped ? by_queries->shape[last_head] : 1;
    for (int i = 0; is_grouped && i < call->view_count; i++) {
        arguments->group_steps[i] = call->views[i].strides[last_head];
    }
    return 0;
}

static onr_status run_gradient(const kernel_call *call)
{
    attention_arguments *arguments = call->state;
    const int64_t tiles = divide_up(arguments->keys, ATTENTION_TILE) +
                          divide_up(arguments->queries, ATTENTION_TILE) * arguments->group_size;
    loops_set_pointers(call->views, call->view_count, arguments->views);
    return queue_launch(call, function_of(call), arguments->heads.count * tiles, arguments);
}

/* ---- Lowering ---- */

static void declare_width(text *out, const char *name, value x)
{
    declare_number(out, name, (int)round_up(larger(width_of(x)->number, 1), WIDTH_STEP));
}

static void write_head(text *out, value x, const placement *placements, int first, int count)
{
    static const char *const roles[] = {"QUERIES", "KEYS", "VALUES", "MASK",
                                        "STARTS",  "ENDS", "SINKS"};
    declare_views(out, count, placements, count);
    for (attention_role role = 0; role < ATTENTION_ROLES; role++) {
        const int index = attention_operand_index(x, role);
        declare_number(out, roles[role], index < 0 ? 0 : first + index);
    }
    declare_bool(out, "HAS_SOFTCAP", x->is.doubles[1] != 0);
    declare_bool(out, "ZEROES_NAN_ROWS", x->is.integers[0] == ZEROES_NAN_ROWS);
    declare_bool(out, "ZEROES_HIDDEN_ROWS", x->is.integers[0] == ZEROES_HIDDEN_ROWS);
    declare_width(out, "WIDTH", operand(x, ATTENTION_VALUES));
    text_print(out, "%s", source_of_attention_head);
}

/* A 16-bit model has not asked for its weights to be rounded too. */
static void write_tiles(text *out, const precision *chosen, value x)
{
    const onr_type type = operand(x, ATTENTION_QUERIES)->type;
    const bool is_narrowed = cuda_write_tiles(out, chosen, type);
    declare_bool(out, "SPLITS_WEIGHTS",
                 is_narrowed && is_half(type) && type != chosen->matmul_type);
    text_print(out, "%s", source_of_attention_tiles);
}

/* The heads then lie side by side as the queries' do, ready for the next projection. */
static int place_results(lowering *l, value x, placement *placements)
{
    value output = x->is.op == OP_ATTENTION ? x : lower_take_variant(l, x, OP_ATTENTION);
    value statistics = lower_take_variant(l, x, OP_ATTENTION_STATISTICS);
    const placement queries = cuda_operand(l, operand(x, ATTENTION_QUERIES));
    const axis_order order = order_like_operands(&x->shape, &queries, 1);
    shape whole = x->shape;
    whole.sizes[whole.rank - 1] = width_of(operand(x, ATTENTION_VALUES));
    placements[0] = output ? lower_result(l, lower_take_narrowing(l, output), &order)
                           : lower_temporary(l, x->type, &whole, &order);
    if (statistics) {
        const axis_order plain = order_row_major();
        placements[1] = lower_result(l, statistics, &plain);
    }
    return statistics ? 2 : 1;
}

void cuda_lower_attention(const precision *chosen, lowering *l, value x)
{
    static const kernel attention_kernel = {"attention", sizeof(attention_arguments),
                                            bind_attention, .run = run_attention};
    placement placements[ATTENTION_VIEWS];
    attention_parameters parameters = {.first_operand = place_results(l, x, placements)};
    const int first = parameters.first_operand;
    const int count = first + cuda_read_operands(l, x, placements + first);
    text source = {0};
    write_head(&source, x, placements, first, count);
    write_tiles(&source, chosen, x);
    declare_number(&source, "STATISTICS", first - 1);
    parameters.in_tiles = code_offer(l, x, "attention", &source, source_of_attention);
    if (first == 1) {
        write_head(&source, x, placements, first, count);
        parameters.by_query =
            code_offer(l, x, "attention_decode", &source, source_of_attention_decode);
    }
    lower_emit(l, &attention_kernel, x, &parameters, sizeof parameters, placements, count);
    lower_set_result_count(l, first);
}

void cuda_lower_attention_gradient(const precision *chosen, lowering *l, value x)
{
    static const kernel gradient_kernel = {"attention_gradient", sizeof(attention_arguments),
                                           bind_gradient, run_gradient,
                                           .further_results = GRADIENTS - 1};
    placement placements[ATTENTION_VIEWS];
    const int count = GRADIENTS + cuda_read_operands(l, x, placements + GRADIENTS);
    const int further = count - ATTENTION_GRADIENT_OPERANDS;
    for (int role = 0; role < GRADIENTS; role++) {
        const shape s = attention_gradient_shape(x, (attention_role)role);
        const axis_order order = order_like_operands(&s, &placements[GRADIENTS + role], 1);
        placements[role] = cuda_sibling_result(l, x, role, &s, &order);
    }
    text source = {0};
    write_head(&source, x, placements, GRADIENTS, count);
    write_tiles(&source, chosen, x);
    declare_width(&source, "DEPTH", operand(x, ATTENTION_KEYS));
    declare_number(&source, "OUTPUT", further + GRADIENT_OUTPUT);
    declare_number(&source, "STATISTICS", further + GRADIENT_STATISTICS);
    declare_number(&source, "COTANGENT", further + GRADIENT_COTANGENT);
    const attention_parameters parameters = {
        code_add(l, x, "attention_gradient", &source, source_of_attention_gradient),
        .first_operand = GRADIENTS, .output = further + GRADIENT_OUTPUT};
    lower_emit(l, &gradient_kernel, x, &parameters, sizeof parameters, placements, count);
}
