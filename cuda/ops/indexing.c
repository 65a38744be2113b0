/* Gather, scatter and the check of labels: the steps that can meet an index out of range. */
#include <string.h>

#include "cuda/ops/families.h"
#include "runtime/compile/cache_update.h"
#include "runtime/view.h"

/* How a node's index tensors stand in for axes of its data. */
typedef struct indexing {
    int axis;
    int count;
    int rank; /* Of each index tensor. */
    const view *indices;
} indexing;

static indexing indexing_of(const kernel_call *call)
{
    const view *indices = call->views + 2;
    return (indexing){(int)call->node->is.integers[0], call->view_count - 2, indices->rank,
                      indices};
}

static axis_set index_axes(const indexing *by)
{
    return axes_between(by->axis, by->axis + by->rank);
}

/* The data, as it is seen from the gathered shape when all indices are zero. */
static view spread_data(const view *data, const view *gathered, const indexing *by)
{
    view spread = *gathered;
    for (int axis = 0; axis < spread.rank; axis++) {
        const int own = axis < by->axis ? axis : axis - by->rank + by->count;
        spread.strides[axis] = index_axes(by) & axis_bit(axis) ? 0 : data->strides[own];
    }
    return spread;
}

static void spread_indices(const view *gathered, const indexing *by, view *spread)
{
    for (int i = 0; i < by->count; i++) {
        spread[i] = *gathered;
        memset(spread[i].strides, 0, sizeof spread[i].strides);
        memcpy(spread[i].strides + by->axis, by->indices[i].strides,
               (size_t)by->rank * sizeof(int64_t));
    }
}

static void describe_axes(const view *data, const indexing *by, indexed_axes *axes)
{
    axes->first = by->axis;
    for (int i = 0; i < by->count; i++) {
        axes->sizes[i] = data->shape[by->axis + i];
        axes->strides[i] = data->strides[by->axis + i];
    }
}

/* ---- Gather ---- */

static size_t bind_gather(const kernel_call *call)
{
    gather_arguments *arguments = call->state;
    const indexing by = indexing_of(call);
    view spread[2 + MAX_RANK] = {call->views[0], spread_data(&call->views[1], call->views, &by)};
    spread_indices(call->views, &by, spread + 2);
    loops_merge(spread, call->view_count, axes_between(0, spread->rank), &arguments->over,
                arguments->views);
    describe_axes(&call->views[1], &by, &arguments->axes);
    return 0;
}

static onr_status run_gather(const kernel_call *call)
{
    gather_arguments *arguments = call->state;
    loops_set_pointers(call->views, call->view_count, arguments->views);
    onr_status status = queue_prepare_fault_reporter(call, &arguments->axes.faults);
    return status == ONR_OK
               ? queue_launch_elements(call, function_of(call), arguments->over.count, arguments)
               : status;
}

static const kernel gather_kernel = {"gather", sizeof(gather_arguments), bind_gather,
                                     .run = run_gather};

void cuda_lower_gather(const precision *chosen, lowering *l, value x)
{
    (void)chosen;
    placement placements[2 + MAX_RANK];
    const int count = cuda_place_row_major(l, x, placements);
    text declarations = {0};
    declare_type(&declarations, "element", code_bits_type(x->type));
    declare_number(&declarations, "INDICES", count - 2);
    cuda_emit(l, &gather_kernel, x, code_add(l, x, "gather", &declarations, source_of_gather),
              placements, count);
}

/* ---- Scatter ----
 *
 * Atomic adds would round differently from run to run, so the updates are sorted by target instead.
 * The step's views are the result, which already holds the data, then the updates and the
 * indices. */

typedef struct scatter_functions {
    const gpu_function *list;
    const gpu_function *sort;
    const gpu_function *apply;
} scatter_functions;

typedef struct scatter_state {
    scatter_target_arguments list;
    scatter_arguments apply;
    int64_t partial_count;
} scatter_state;

static size_t bind_scatter(const kernel_call *call)
{
    scatter_state *state = call->state;
    const indexing by = indexing_of(call);
    const view *updates = &call->views[1];
    if (view_count(updates) == 0) {
        return 0;
    }
    /* Loops follow their first view, and entries must be numbered in row-major order. */
    view spread[2 + MAX_RANK] = {view_dense(NULL, updates->type, updates->rank, updates->shape),
                                 *updates};
    spread_indices(updates, &by, spread + 2);
    loops_merge(spread, call->view_count, index_axes(&by), &state->list.over, state->list.views);
    describe_axes(call->views, &by, &state->list.axes);
    state->list.padded_count = power_of_two_above(state->list.over.count);

    spread[0] = spread_data(call->views, updates, &by);
    loops_merge(spread, 2, axes_between(0, updates->rank) & ~index_axes(&by), &state->apply.block,
                state->apply.views);
    state->apply.block_count = loops_divisor(state->apply.block.count);
    state->apply.entry_count = state->list.over.count;
    const int64_t chunks =
        call->node->is.op == OP_SCATTER_REPLACE ? 0 : state->apply.entry_count / SCATTER_CHUNK;
    state->partial_count = chunks * state->apply.block.count;
    call->cost->launches = 2 + (chunks > 0) + cuda_sort_launches(state->list.padded_count);
    return (size_t)state->list.padded_count * sizeof(sort_entry) +
           (size_t)state->partial_count * sizeof(double);
}

static onr_status apply_updates(const kernel_call *call, const gpu_function *apply)
{
    scatter_state *state = call->state;
    onr_status status = ONR_OK;
    if (state->partial_count > 0) {
        state->apply.partials = state->list.entries + state->list.padded_count;
        state->apply.finds_partials = true;
        status = queue_launch_elements(call, apply, state->partial_count, &state->apply);
        state->apply.finds_partials = false;
    }
    return status == ONR_OK
               ? queue_launch_elements(call, apply, view_count(&call->views[1]), &state->apply)
               : status;
}

static onr_status run_scatter(const kernel_call *call)
{
    const scatter_functions *functions = call->parameters;
    scatter_state *state = call->state;
    if (state->apply.entry_count == 0) {
        return ONR_OK;
    }
    loops_set_pointers(call->views, call->view_count, state->list.views);
    loops_set_pointers(call->views, 2, state->apply.views);
    state->list.entries = call->scratch;
    state->apply.entries = call->scratch;
    onr_status status = queue_prepare_fault_reporter(call, &state->list.axes.faults);
    if (status == ONR_OK) {
        status =
            queue_launch_elements(call, functions->list, state->list.padded_count, &state->list);
    }
    status = status == ONR_OK
                 ? cuda_sort_entries(call, functions->sort, 1, state->list.padded_count)
                 : status;
    return status == ONR_OK ? apply_updates(call, functions->apply) : status;
}

static const kernel scatter_kernel = {"scatter", sizeof(scatter_state), bind_scatter,
                                      .run = run_scatter};

static scatter_functions write_scatter(lowering *l, value x)
{
    const opcode op = x->is.op;
    scatter_functions functions;
    text declarations = {0};
    declare_number(&declarations, "INDICES", x->is.operand_count - 2);
    functions.list = code_add(l, x, "scatter_targets", &declarations, source_of_scatter_targets);
    functions.sort = code_add(l, x, "sort", &declarations, source_of_sort);
    declare_type(&declarations, "element",
                 op == OP_SCATTER_REPLACE ? code_bits_type(x->type) : x->type);
    declare_bool(&declarations, "REPLACES", op == OP_SCATTER_REPLACE);
    declare_bool(&declarations, "ADDS", op == OP_SCATTER_ADD);
    declare_bool(&declarations, "MULTIPLIES", op == OP_SCATTER_MULTIPLY);
    declare_bool(&declarations, "WANTS_LEAST", op == OP_SCATTER_MINIMUM);
    functions.apply = code_add(l, x, "scatter", &declarations, source_of_scatter);
    return functions;
}

void cuda_lower_scatter(const precision *chosen, lowering *l, value x)
{
    (void)chosen;
    const axis_order order = order_row_major();
    placement placements[3 + MAX_RANK];
    const int count = cuda_place_operands(l, x, placements);
    if (!lower_scatter_in_place(l, x)) {
        const placement result = lower_result(l, x, &order);
        cuda_emit_copy(l, x, &result, &placements[1]);
        placements[1] = result;
    }
    const scatter_functions functions = write_scatter(l, x);
    lower_emit(l, &scatter_kernel, x, &functions, sizeof functions, placements + 1, count - 1);
}

/* ---- Labels ---- */

static size_t bind_labels(const kernel_call *call)
{
    label_arguments *arguments = call->state;
    loops_merge(call->views, 2, axes_between(0, call->views->rank), &arguments->over,
                arguments->views);
    arguments->classes = call->sizes[0];
    return 0;
}

static onr_status run_labels(const kernel_call *call)
{
    label_arguments *arguments = call->state;
    loops_set_pointers(call->views, 2, arguments->views);
    onr_status status = queue_prepare_fault_reporter(call, &arguments->faults);
    return status == ONR_OK
               ? queue_launch_elements(call, function_of(call), arguments->over.count, arguments)
               : status;
}

static const kernel labels_kernel = {"check_labels", sizeof(label_arguments), bind_labels,
                                     .run = run_labels};

void cuda_lower_labels(const precision *chosen, lowering *l, value x)
{
    (void)chosen;
    placement placements[2];
    const int count = cuda_place_row_major(l, x, placements);
    cuda_emit(l, &labels_kernel, x, code_add(l, x, "labels", &(text){0}, source_of_labels),
              placements, count);
}
