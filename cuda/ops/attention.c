/* Lowers attention to the flash attention kernel in cuda/kernels/attention.cu. */
#include "graph/composites/attention.h"
#include "base/arithmetic.h"
#include "cuda/ops/families.h"

/* Threads keep their sums in registers, so the kernel is compiled for a head width. */
enum {
    WIDTH_STEP = 16
};

static dim width_of(value x)
{
    return x->shape.sizes[x->shape.rank - 1];
}

bool cuda_accepts_attention(value x)
{
    return x->type != ONR_TYPE_FLOAT64 && dim_is_constant(width_of(x)) &&
           width_of(x)->number <= MAX_ATTENTION_WIDTH;
}

static size_t bind_attention(const kernel_call *call)
{
    attention_arguments *arguments = call->state;
    const int rows = call->views->rank - 2;
    loops_merge(call->views, call->view_count, axes_between(0, rows), &arguments->heads,
                arguments->views);
    for (int i = 0; i < call->view_count; i++) {
        arguments->row_steps[i] = call->views[i].strides[rows];
        arguments->column_steps[i] = call->views[i].strides[rows + 1];
    }
    arguments->queries = call->views[0].shape[rows];
    arguments->width = call->views[0].shape[rows + 1];
    arguments->keys = call->views[2].shape[rows];
    arguments->depth = call->views[2].shape[rows + 1];
    arguments->scale = call->node->is.doubles[0];
    arguments->softcap = call->node->is.doubles[1];
    return 0;
}

static onr_status run_attention(const kernel_call *call)
{
    attention_arguments *arguments = call->state;
    loops_set_pointers(call->views, call->view_count, arguments->views);
    return queue_launch(call, function_of(call),
                        arguments->heads.count * divide_up(arguments->queries, ATTENTION_TILE),
                        arguments);
}

static const kernel attention_kernel = {"attention", sizeof(attention_arguments), bind_attention,
                                        .run = run_attention};

void cuda_lower_attention(const precision *chosen, lowering *l, value x)
{
    (void)chosen;
    placement placements[ATTENTION_VIEWS];
    /* The heads then lie side by side as the queries' do, ready for the next projection. */
    const int count = cuda_place_like_first(l, x, placements);
    text declarations = {0};
    declare_type(&declarations, "element", x->type);
    declare_type(&declarations, "key_element", operand(x, ATTENTION_KEYS)->type);
    declare_type(&declarations, "value_element", operand(x, ATTENTION_VALUES)->type);
    static const char *const optional[] = {"MASK", "STARTS", "ENDS", "SINKS"};
    for (attention_role role = ATTENTION_MASK; role < ATTENTION_ROLES; role++) {
        declare_number(&declarations, optional[role - ATTENTION_MASK],
                       1 + attention_operand_index(x, role));
    }
    declare_number(&declarations, "VIEW_COUNT", count);
    declare_bool(&declarations, "HAS_SOFTCAP", x->is.doubles[1] != 0);
    declare_bool(&declarations, "ZEROES_NAN_ROWS", x->is.integers[0] == ZEROES_NAN_ROWS);
    declare_bool(&declarations, "ZEROES_HIDDEN_ROWS", x->is.integers[0] == ZEROES_HIDDEN_ROWS);
    declare_number(&declarations, "WIDTH",
                   (int)round_up(larger(width_of(x)->number, 1), WIDTH_STEP));
    cuda_emit(l, &attention_kernel, x,
              code_add(l, x, "attention", &declarations, source_of_attention), placements, count);
}
