/* The launches of the bitonic sort, which scatter uses too, and argsort and top-k along an axis. */
#include "base/arithmetic.h"
#include "cuda/ops/families.h"

static onr_status launch_stages(const kernel_call *call, const gpu_function *sort,
                                sort_arguments stages)
{
    return queue_launch(call, sort, divide_up(stages.padded_count / 2, SORT_PAIRS), &stages);
}

int64_t cuda_sort_launches(int64_t length)
{
    const int64_t doublings = __builtin_ctzll((uint64_t)larger(length / 2 / SORT_PAIRS, 1));
    return 1 + doublings * (doublings + 3) / 2;
}

onr_status cuda_sort_entries(const kernel_call *call, const gpu_function *sort, int64_t runs,
                             int64_t length)
{
    sort_entry *entries = call->scratch;
    const int64_t count = runs * length;
    const int64_t span = smaller(length, 2 * (int64_t)SORT_PAIRS);
    onr_status status =
        launch_stages(call, sort, (sort_arguments){entries, count, 2, span, SORT_PAIRS, 1});
    for (int64_t size = 2 * span; status == ONR_OK && size <= length; size *= 2) {
        for (int64_t far = size / 2; status == ONR_OK && far >= SORT_PAIRS; far /= 2) {
            const int64_t near = far > SORT_PAIRS ? far : 1;
            status =
                launch_stages(call, sort, (sort_arguments){entries, count, size, size, far, near});
        }
    }
    return status;
}

typedef struct order_functions {
    const gpu_function *list;
    const gpu_function *sort;
    const gpu_function *write;
} order_functions;

static size_t bind_order(const kernel_call *call)
{
    order_arguments *arguments = call->state;
    const view views[] = {call->views[1], call->views[0]};
    const int axis = (int)call->node->is.integers[0];
    loops_merge(views, 2, axes_between(0, views->rank) & ~axis_bit(axis), &arguments->rows,
                arguments->views);
    arguments->steps[0] = views[0].strides[axis];
    arguments->steps[1] = views[1].strides[axis];
    arguments->length = views[0].shape[axis];
    arguments->padded_length = loops_divisor(power_of_two_above(larger(arguments->length, 2)));
    arguments->kept = loops_divisor(views[1].shape[axis]);
    call->cost->launches = 2 + cuda_sort_launches(arguments->padded_length.size);
    return (size_t)(arguments->rows.count * arguments->padded_length.size) * sizeof(sort_entry);
}

static onr_status run_order(const kernel_call *call)
{
    const order_functions *functions = call->parameters;
    order_arguments *arguments = call->state;
    const int64_t rows = arguments->rows.count;
    const int64_t length = arguments->padded_length.size;
    arguments->views[0].data = call->views[1].data;
    arguments->views[1].data = call->views[0].data;
    arguments->entries = call->scratch;
    onr_status status = queue_launch_elements(call, functions->list, rows * length, arguments);
    status = status == ONR_OK ? cuda_sort_entries(call, functions->sort, rows, length) : status;
    return status == ONR_OK
               ? queue_launch_elements(call, functions->write, view_count(call->views), arguments)
               : status;
}

static const kernel order_kernel = {"sorted_order", sizeof(order_arguments), bind_order,
                                    .run = run_order};

void cuda_lower_sorted_order(const precision *chosen, lowering *l, value x)
{
    (void)chosen;
    placement placements[2];
    const int count = cuda_place_row_major(l, x, placements);
    order_functions functions;
    text declarations = {0};
    declare_type(&declarations, "element", operand(x, 0)->type);
    declare_bool(&declarations, "DESCENDS", x->is.integers[1]);
    functions.list = code_add(l, x, "sort_keys", &declarations, source_of_sort_keys);
    functions.sort = code_add(l, x, "sort", &declarations, source_of_sort);
    functions.write = code_add(l, x, "sort_indices", &declarations, source_of_sort_indices);
    lower_emit(l, &order_kernel, x, &functions, sizeof functions, placements, count);
}
