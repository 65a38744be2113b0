/* Lowering: gives each value a placement and has the back end emit its steps. */
#include "graph/ops/loop.h"
#include "runtime/compile/fuse.h"
#include "runtime/compile/lowering.h"
#include "runtime/compile/placement.h"

/* Buffer 0 is a placeholder that exists from the start, and is what a failure here returns. */
static int add_buffer(lowering *l, buffer added)
{
    added.first_step = -1;
    if (!array_push(&l->plan->buffers, added)) {
        graph_fail_memory(l->graph);
        return 0;
    }
    return (int)l->plan->buffers.count - 1;
}

static placement place_row_major(lowering *l, buffer added, value x)
{
    axis_order order = order_row_major();
    added.type = x->type;
    return placement_dense(l->graph, add_buffer(l, added), x->type, &x->shape, &order);
}

placement lower_temporary(lowering *l, onr_type type, const shape *s, const axis_order *order)
{
    dim count = shape_product(l->graph, s, 0, s->rank);
    int index = add_buffer(l, (buffer){.kind = BUFFER_ARENA, .type = type, .count = count});
    return placement_dense(l->graph, index, type, s, order);
}

placement lower_result(lowering *l, value result, const axis_order *order)
{
    return l->locations[result->id].home = lower_temporary(l, result->type, &result->shape, order);
}

static value take_node(lowering *l, const recipe *wanted)
{
    value found = graph_find(l->graph, wanted);
    if (!found || walk_position(&l->order, found) == l->order.count) {
        return NULL;
    }
    l->locations[found->id].is_lowered = true;
    return found;
}

value lower_take_variant(lowering *l, value x, opcode op)
{
    recipe wanted = x->is;
    wanted.op = op;
    return take_node(l, &wanted);
}

value lower_take_sibling(lowering *l, value x, int result)
{
    int64_t integers[MAX_SIBLING_INTEGERS];
    const recipe wanted = sibling_recipe(x, result, integers);
    return take_node(l, &wanted);
}

value lower_take_narrowing(lowering *l, value x)
{
    const location *found = &l->locations[x->id];
    value cast = found->reader_count == 1 ? found->first_reader : NULL;
    if (!cast || cast->is.op != OP_CAST || x->type != ONR_TYPE_FLOAT32 || !is_half(cast->type) ||
        !l->groups[cast->id] || l->groups[cast->id]->reduction) {
        return x;
    }
    l->locations[cast->id].is_lowered = true;
    return cast;
}

value lower_first_reader(const lowering *l, value x)
{
    return l->locations[x->id].first_reader;
}

placement lower_sibling_result(lowering *l, value x, int result, const shape *s,
                               const axis_order *order)
{
    value sibling = lower_take_sibling(l, x, result);
    return sibling ? lower_result(l, sibling, order) : lower_temporary(l, x->type, s, order);
}

void lower_append_step(lowering *l, const step *added)
{
    const int index = (int)l->plan->steps.count;
    if (!added->parameters || !added->placements || !array_push(&l->plan->steps, *added)) {
        graph_fail_memory(l->graph);
        return;
    }
    for (int i = 0; i < added->placement_count; i++) {
        buffer *used = buffer_of(l, &added->placements[i]);
        used->first_step = used->first_step < 0 ? index : used->first_step;
        used->last_step = index;
    }
}

void lower_emit(lowering *l, const kernel *k, value x, const void *parameters,
                size_t parameter_size, const placement *placements, int count)
{
    arena *memory = &l->plan->memory;
    const step added = {
        .kernel = k,
        .node = x,
        .parameters = arena_copy(memory, parameters, parameter_size, 1),
        .parameter_size = parameter_size,
        .placements = arena_copy(memory, placements, (size_t)count, sizeof(placement)),
        .placement_count = count,
        .result_count = 1 + k->further_results,
    };
    lower_append_step(l, &added);
}

void lower_set_result_count(lowering *l, int count)
{
    if (!graph_has_failed(l->graph)) {
        last_step_of(l)->result_count = count;
    }
}

device_code **lower_code(lowering *l)
{
    return &l->plan->code;
}

void lower_note_fallback(lowering *l)
{
    l->plan->fallback_count++;
}

/* ---- Weights ---- */

static bool is_fixed_weight(const lowering *l, const placement *p)
{
    bool is_fixed = buffer_of(l, p)->kind == BUFFER_WEIGHT && dim_is_constant(p->offset);
    for (int axis = 0; axis < p->shape.rank; axis++) {
        is_fixed &= dim_is_constant(p->shape.sizes[axis]) && dim_is_constant(p->strides[axis]);
    }
    return is_fixed;
}

/* Returns a new buffer that holds the packed form. */
static int pack(lowering *l, const placement *p, const packer *form, int64_t variant)
{
    plan *owner = l->plan;
    if (graph_has_failed(l->graph)) {
        return 0;
    }
    const buffer *home = buffer_of(l, p);
    const onr_tensor *source = home->tensor;
    view part = placement_view(p, NULL);
    part.type = buffer_converts(home) ? source->type : p->type;
    part.data = (char *)source->data + p->offset->present * (int64_t)onr_type_size(part.type);
    packed_weight *weight = NULL;
    onr_status status = array_reserve(&owner->weights, owner->weights.count + 1)
                            ? weight_acquire(owner->store, source, &part, p->type, form, variant,
                                             l->workers, &weight)
                            : fail_memory();
    if (status != ONR_OK) {
        graph_fail_with(l->graph, status, "%s", onr_last_error());
        return 0;
    }
    owner->weights.items[owner->weights.count++] = weight;
    return add_buffer(
        l, (buffer){
               .kind = BUFFER_WEIGHT, .type = p->type, .tensor = weight->packed, .packed = weight});
}

bool lower_is_weight(lowering *l, value x)
{
    return is_fixed_weight(l, &l->locations[x->id].home);
}

bool lower_is_given(const lowering *l, const placement *p)
{
    return buffer_of(l, p)->kind == BUFFER_WEIGHT || buffer_of(l, p)->kind == BUFFER_INPUT;
}

bool lower_keeps_packed_matrices(const lowering *l)
{
    return !l->how->packs_matrices_each_run;
}

placement lower_packed(lowering *l, value x, const packer *form, int64_t variant)
{
    axis_order order = order_row_major();
    int index = pack(l, &l->locations[x->id].home, form, variant);
    return placement_dense(l->graph, index, x->type, &x->shape, &order);
}

static placement pack_in_order(lowering *l, const placement *p, const axis_order *order)
{
    placement turned = *p;
    for (int i = 0; i < p->shape.rank; i++) {
        turned.shape.sizes[i] = p->shape.sizes[order->axes[i]];
        turned.strides[i] = p->strides[order->axes[i]];
    }
    return placement_dense(l->graph, pack(l, &turned, &dense_packer, 0), p->type, &p->shape, order);
}

/* ---- Operands ---- */

placement lower_operand_unaligned(lowering *l, value x)
{
    return l->locations[x->id].home;
}

static placement aligned(lowering *l, placement p)
{
    const onr_tensor *tensor = buffer_of(l, &p)->tensor;
    if (tensor && !tensor_is_aligned(tensor) && !buffer_converts(buffer_of(l, &p))) {
        /* The whole tensor is copied, so that every view of it keeps its strides. */
        axis_order order = order_row_major();
        shape flat = shape_from_sizes(l->graph, 1, &tensor->count);
        placement whole = placement_dense(l->graph, p.buffer, p.type, &flat, &order);
        p.buffer = pack(l, &whole, &dense_packer, 0);
    }
    return p;
}

placement lower_operand(lowering *l, value x)
{
    const placement p = lower_operand_unaligned(l, x);
    /* Uploading to a device aligns it. */
    return l->backend->accelerator ? p : aligned(l, p);
}

void lower_copy_to(lowering *l, value x, const placement *target, const placement *source)
{
    const placement placements[] = {*target, *source};
    l->backend->emit_copy(l->backend, l, x, placements);
}

placement lower_copy(lowering *l, value x, const axis_order *order)
{
    placement target = lower_temporary(l, x->type, &x->shape, order);
    lower_copy_to(l, x, &target, &l->locations[x->id].home);
    return target;
}

placement lower_operand_in(lowering *l, value x, const axis_order *order)
{
    location *found = &l->locations[x->id];
    if (placement_is_dense(&found->home, order)) {
        return lower_operand(l, x);
    }
    if (!found->has_copy || !placement_is_dense(&found->copy, order)) {
        /* A broadcast can be far larger than its weight, and is better materialised in each run. */
        bool is_kept = is_fixed_weight(l, &found->home) &&
                       element_count(x)->present <= buffer_of(l, &found->home)->tensor->count;
        found->copy = is_kept ? pack_in_order(l, &found->home, order) : lower_copy(l, x, order);
        found->has_copy = true;
    }
    return found->copy;
}

placement lower_operand_for_host(lowering *l, value x)
{
    const axis_order order = order_row_major();
    placement p = aligned(l, lower_operand_in(l, x, &order));
    buffer home = *buffer_of(l, &p);
    if (home.kind == BUFFER_WEIGHT) {
        home.stays_on_host = true;
        p.buffer = add_buffer(l, home);
    }
    return p;
}

/* ---- The walk ---- */

/* The axes of a reshape's operand that become an image's channels, if those now lie innermost and
 * the other axes stay as they are, as in a channel shuffle. Otherwise 0. */
static int merged_channel_axes(value x, const placement *source)
{
    const int rank = source->shape.rank;
    const int merged = rank - x->shape.rank + 1;
    bool merges = x->shape.rank >= 4 && merged > 1 && x->shape.sizes[0] == source->shape.sizes[0];
    for (int axis = 2; merges && axis < x->shape.rank; axis++) {
        merges = x->shape.sizes[axis] == source->shape.sizes[axis + merged - 1];
    }
    const int innermost = merges ? placement_order(source).axes[rank - 1] : 0;
    return innermost >= 1 && innermost <= merged ? merged : 0;
}

static void place_view(lowering *l, value x)
{
    placement *home = &l->locations[x->id].home;
    const placement *source = &l->locations[operand(x, 0)->id].home;
    if (placement_of_view(x, source, home)) {
        return;
    }
    const int merged = merged_channel_axes(x, source);
    axis_order copied = order_row_major();
    for (int place = 1; merged > 0 && place < source->shape.rank; place++) {
        copied.axes[place] = 1 + (place - 1 + merged) % (source->shape.rank - 1);
    }
    const axis_order order = merged > 0 ? order_channels_last(x->shape.rank) : order_row_major();
    const placement dense = lower_operand_in(l, operand(x, 0), &copied);
    *home = placement_dense(l->graph, dense.buffer, x->type, &x->shape, &order);
    home->offset = dense.offset;
}

static bool is_widened_weight(const lowering *l, const group *fused)
{
    value x = fused->result;
    if (l->backend->accelerator || !is_widening_cast(x) || fused->member_count > 1) {
        return false;
    }
    const buffer *stored = buffer_of(l, home_of(l, operand(x, 0)));
    return stored->kind == BUFFER_WEIGHT && is_half(stored->tensor->type);
}

/* It is a weight too, which is converted only if a step reads it so. */
static placement place_widened_weight(lowering *l, value x)
{
    placement p = *home_of(l, operand(x, 0));
    const onr_tensor *tensor = buffer_of(l, &p)->tensor;
    p.type = x->type;
    p.buffer = add_buffer(l, (buffer){.kind = BUFFER_WEIGHT, .type = x->type, .tensor = tensor});
    return p;
}

static void lower_group(lowering *l, const group *fused)
{
    value x = fused->result;
    placement *home = &l->locations[x->id].home;
    graph_set_origin(l->graph, x->origin);
    if (x->is.op == OP_INPUT) {
        size_t index = (size_t)x->is.integers[1];
        *home = place_row_major(l, (buffer){.kind = BUFFER_INPUT, .index = index}, x);
    } else if (x->is.op == OP_CONSTANT) {
        *home = place_row_major(l, (buffer){.kind = BUFFER_WEIGHT, .tensor = x->is.tensor}, x);
    } else if (x->is.op == OP_BARRIER) {
        *home = *home_of(l, operand(x, 0));
    } else if (is_view(x->is.op)) {
        place_view(l, x);
    } else if (is_widened_weight(l, fused)) {
        *home = place_widened_weight(l, x);
    } else if (x->is.op != OP_UPDATE && x->is.op != OP_BODY && !l->locations[x->id].is_lowered) {
        size_t earlier = l->plan->steps.count;
        if (x->is.op == OP_HOST_CALL) {
            lower_host_call(l, x);
        } else if (x->is.op == OP_LOOP) {
            lower_loop(l, x);
        } else if (!lower_concat_in_place(l, x)) {
            l->backend->lower(l->backend, l, fused);
        }
        l->locations[x->id].is_lowered = true;
        if (l->plan->steps.count > earlier) {
            last_step_of(l)->group = fused;
        }
    }
}

void plan_lower(plan *p, const compiler *how, pool *workers)
{
    const computation *c = &p->computation;
    lowering l = {
        .plan = p, .graph = c->graph, .how = how, .backend = how->backend, .workers = workers};
    l.order = walk(l.graph, c->outputs.items, c->outputs.count, is_loop_body, NULL);
    l.locations = allocate_per_node(l.graph, sizeof(location));
    (void)add_buffer(&l, (buffer){.kind = BUFFER_ARENA});
    group **groups = l.groups = fuse(c, &l.order, how, &p->memory);
    if (groups && how->optimizes) {
        lower_count_readers(&l);
        lower_find_destinations(&l);
    }
    for (size_t i = 0; groups && i < l.order.count && !graph_has_failed(l.graph); i++) {
        if (groups[l.order.items[i]->id]) {
            lower_group(&l, groups[l.order.items[i]->id]);
        }
    }
    if (!graph_has_failed(l.graph)) {
        lower_outputs(&l);
        lower_batches(&l);
        lower_weights(&l);
    }
    if (!graph_has_failed(l.graph) && how->optimizes && !l.backend->accelerator) {
        lower_in_place_steps(&l);
    }
    memory_free(groups);
    memory_free(l.locations);
    array_free(&l.order);
}
