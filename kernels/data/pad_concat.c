/* Concat and Pad, for every type. The result keeps the layout of the operands. */
#include "base/arithmetic.h"
#include "graph/ops/padding.h"
#include "kernels/data/copy.h"
#include "kernels/data/lowerings.h"
#include "kernels/loop_nest.h"
#include "runtime/compile/cache_update.h"

enum {
    SLAB_BYTES = 1 << 16
};

/* ---- Slabs ----
 *
 * Narrow parts and borders each write a little of many cache lines. So the result is made a slab at
 * a time, which stays in the cache. A slab has a few positions along one axis, and one along each
 * axis outside it. */

typedef struct slabs {
    axis_order order;
    int place; /* Of that axis. */
    int64_t thickness;
    const int64_t *sizes;
    int64_t count;
} slabs;

/* Only the first `sizes` positions are covered along the axes that are cut. */
static slabs slabs_of(const view *target, const int64_t *sizes)
{
    slabs s = {order_in_memory(target), .sizes = sizes, .count = 1};
    const int64_t elements = SLAB_BYTES / (int64_t)onr_type_size(target->type);
    while (s.place + 1 < target->rank && target->strides[s.order.axes[s.place]] > elements) {
        s.count *= sizes[s.order.axes[s.place++]];
    }
    const int axis = s.order.axes[s.place];
    s.thickness = divide_up(elements, larger(target->strides[axis], 1));
    s.count *= divide_up(sizes[axis], s.thickness);
    return s;
}

static view slab_in(const slabs *s, const view *v, int64_t index)
{
    view slab = *v;
    for (int place = s->place; place >= 0; place--) {
        const int axis = s->order.axes[place];
        const int64_t thickness = place == s->place ? s->thickness : 1;
        const int64_t count = divide_up(s->sizes[axis], thickness);
        const int64_t start = index % count * thickness;
        slab = view_slice(&slab, axis, start, smaller(thickness, s->sizes[axis] - start));
        index /= count;
    }
    return slab;
}

/* ---- Concat ---- */

typedef struct concat_job {
    const kernel_call *call;
    slabs slabs;
} concat_job;

/* Of the whole result, if there are no slabs. */
static void join_parts(const kernel_call *call, const slabs *s, int64_t index, pool *workers)
{
    const int axis = (int)call->node->is.integers[0];
    const view whole = s ? slab_in(s, call->views, index) : call->views[0];
    int64_t start = 0;
    for (int i = 1; i < call->view_count; i++) {
        if (call->views[i].shape[axis] > 0) {
            const view part = s ? slab_in(s, &call->views[i], index) : call->views[i];
            const view target = view_slice(&whole, axis, start, part.shape[axis]);
            copy_view(&target, &part, workers);
            start += part.shape[axis];
        }
    }
}

static void join_slabs(void *argument, int64_t first, int64_t end, int worker)
{
    (void)worker;
    const concat_job *job = argument;
    for (int64_t index = first; index < end; index++) {
        join_parts(job->call, &job->slabs, index, NULL);
    }
}

static onr_status run_concat(const kernel_call *call)
{
    concat_job job = {call, slabs_of(call->views, call->views->shape)};
    const int place = place_in_order(&job.slabs.order, (int)call->node->is.integers[0]);
    if (job.slabs.count > 1 && job.slabs.place < place) {
        run_ranges(call->workers, job.slabs.count, cost_of_moving(SLAB_BYTES), join_slabs, &job);
    } else {
        join_parts(call, NULL, 0, call->workers);
    }
    return ONR_OK;
}

static const kernel concat_kernel = {"concat", 0, NULL, .run = run_concat};

void lower_concat(const simd *isa, lowering *l, const group *fused)
{
    (void)isa;
    value x = fused->result;
    if (lower_append(l, x)) {
        return;
    }
    const int count = x->is.operand_count;
    placement *placements = memory_allocate((size_t)count + 1, sizeof *placements);
    if (!placements) {
        graph_fail_memory(x->graph);
        return;
    }
    /* A part of size 1 along the axis says little about the layout. */
    const placement *model = &placements[1];
    for (int i = count; i > 0; i--) {
        placements[i] = lower_operand_unaligned(l, operand(x, i - 1));
        if (!dim_is_always(placements[i].shape.sizes[x->is.integers[0]], 1)) {
            model = &placements[i];
        }
    }
    axis_order order = order_like_operands(&model->shape, model, 1);
    placements[0] = lower_result(l, x, &order);
    lower_emit(l, &concat_kernel, x, NULL, 0, placements, count + 1);
    memory_free(placements);
}

/* ---- Pad ---- */

typedef struct pad_job {
    pad_mode mode;
    const void *filler;
    const view *source;
    const int64_t *before;
    const int64_t *sizes; /* The target's. */
    view inside;          /* The source's place in the target. */
    slabs slabs;
} pad_job;

static view reversed(const view *v, int axis)
{
    view backward = view_slice(v, axis, v->shape[axis] - 1, v->shape[axis]);
    backward.strides[axis] = -v->strides[axis];
    return backward;
}

/* Fills the rest of an axis from its first `size` positions. A reflection or a repetition may need
 * several rounds, and each doubles what is there. */
static void extend(const pad_job *p, const view *line, int axis, int64_t size, pool *workers)
{
    for (int64_t done = size; done < line->shape[axis];) {
        int64_t count = line->shape[axis] - done;
        view source = view_slice(line, axis, 0, done);
        if (p->mode == PAD_CONSTANT) {
            source = (view){.data = (void *)p->filler};
        } else if (p->mode == PAD_EDGE || size == 1) {
            source = view_slice(line, axis, done - 1, 1);
            source.strides[axis] = 0;
        } else if (p->mode == PAD_REFLECT) {
            source.shape[axis]--;
            source = reversed(&source, axis);
        }
        count = source.strides[axis] != 0 ? smaller(count, source.shape[axis]) : count;
        const view border = view_slice(line, axis, done, count);
        copy_view(&border, &source, workers);
        done += count;
    }
}

/* Grows a part of the target that is complete along the axes inside `first`, an axis at a time, out
 * to the one at `last`. */
static void add_borders(const pad_job *p, view part, int first, int last, pool *workers)
{
    for (int place = first; place >= last; place--) {
        const int axis = p->slabs.order.axes[place];
        const int64_t before = p->before[axis];
        const int64_t size = p->source->shape[axis];
        if (size < p->sizes[axis]) {
            const view up_to_end = view_slice(&part, axis, -before, before + size);
            const view backward = before > 0 ? reversed(&up_to_end, axis) : part;
            const view forward = view_slice(&part, axis, 0, p->sizes[axis] - before);
            extend(p, &backward, axis, size, workers);
            extend(p, &forward, axis, size, workers);
            part = view_slice(&part, axis, -before, p->sizes[axis]);
        }
    }
}

static void pad_slabs(void *argument, int64_t first, int64_t end, int worker)
{
    (void)worker;
    const pad_job *p = argument;
    for (int64_t index = first; index < end; index++) {
        const view target = slab_in(&p->slabs, &p->inside, index);
        const view source = slab_in(&p->slabs, p->source, index);
        copy_view(&target, &source, NULL);
        add_borders(p, target, target.rank - 1, p->slabs.place + 1, NULL);
    }
}

static void pad_view(pad_mode mode, const view *target, const view *source, const int64_t *before,
                     const void *filler, pool *workers)
{
    if (view_count(source) == 0) {
        copy_view(target, &(view){.data = (void *)filler}, workers);
        return;
    }
    pad_job p = {
        mode, filler, source, before, target->shape, *target, slabs_of(target, source->shape)};
    for (int axis = 0; axis < target->rank; axis++) {
        p.inside = view_slice(&p.inside, axis, before[axis], source->shape[axis]);
    }
    run_ranges(workers, p.slabs.count, cost_of_moving(SLAB_BYTES), pad_slabs, &p);
    view grown = p.inside;
    for (int place = p.slabs.place + 1; place < target->rank; place++) {
        const int axis = p.slabs.order.axes[place];
        grown = view_slice(&grown, axis, -before[axis], target->shape[axis]);
    }
    add_borders(&p, grown, p.slabs.place, 0, workers);
}

void copy_padded(const view *target, const view *source, const int64_t *before, const void *filler,
                 pool *workers)
{
    pad_view(PAD_CONSTANT, target, source, before, filler, workers);
}

static onr_status run_pad(const kernel_call *call)
{
    const bool has_filler = call->node->is.op == OP_PAD;
    pad_view(has_filler ? PAD_CONSTANT : (pad_mode)call->node->is.integers[0], &call->views[0],
             &call->views[1], call->sizes, has_filler ? call->views[2].data : NULL, call->workers);
    return ONR_OK;
}

static const kernel pad_kernel = {"pad", 0, NULL, .run = run_pad};

void lower_pad(const simd *isa, lowering *l, const group *fused)
{
    (void)isa;
    value x = fused->result;
    placement placements[3];
    for (int i = 0; i < x->is.operand_count; i++) {
        placements[1 + i] = lower_operand_unaligned(l, operand(x, i));
    }
    const axis_order order = order_like_operands(&placements[1].shape, &placements[1], 1);
    placements[0] = lower_result(l, x, &order);
    lower_emit(l, &pad_kernel, x, NULL, 0, placements, 1 + x->is.operand_count);
}
