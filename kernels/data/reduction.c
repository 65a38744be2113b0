/* Sums, means, minima and maxima of a dense [outer, count, inner] over its middle axis. A pass
 * reduces chunks of a fixed length, and further passes reduce their results, which keeps a long sum
 * accurate, parallel, and the same on any number of threads. */
#include "base/arithmetic.h"
#include "kernels/data/lowerings.h"
#include "kernels/loop_nest.h"

enum {
    CHUNK_ELEMENTS = 4096, /* Of a contiguous row. */
    CHUNK_ROWS = 64,
    BAND_COLUMNS = 512
};

typedef struct reduction {
    const simd *isa;
    int first_axis; /* The reduced axes, as the views are arranged. */
    int end_axis;
} reduction;

typedef struct pass {
    const simd *isa;
    reduce_kind kind;
    int64_t outer;
    int64_t count;
    int64_t inner;
    const float *input;
    float *output;
} pass;

static int64_t chunk_length(const pass *p)
{
    return p->inner == 1 ? CHUNK_ELEMENTS : CHUNK_ROWS;
}

static int64_t chunk_count(const pass *p)
{
    return larger(1, divide_up(p->count, chunk_length(p)));
}

static size_t partial_bytes(const pass *p)
{
    return memory_align((size_t)(p->outer * chunk_count(p) * p->inner) * sizeof(float));
}

static size_t bind_reduction(const kernel_call *call)
{
    const reduction *r = call->parameters;
    const view *input = &call->views[1];
    const opcode op = call->node->is.op;
    pass *first = call->state;
    *first = (pass){r->isa, REDUCE_SUM, .outer = 1, .count = 1, .inner = 1};
    if (op == OP_REDUCE_MINIMUM || op == OP_REDUCE_MAXIMUM) {
        first->kind = op == OP_REDUCE_MINIMUM ? REDUCE_MINIMUM : REDUCE_MAXIMUM;
    }
    for (int axis = 0; axis < input->rank; axis++) {
        int64_t *size = axis < r->first_axis ? &first->outer
                        : axis < r->end_axis ? &first->count
                                             : &first->inner;
        *size *= input->shape[axis];
    }
    return chunk_count(first) > 1 ? 2 * partial_bytes(first) : 0;
}

static void reduce_chunks(void *argument, int64_t first, int64_t end, int worker)
{
    (void)worker;
    const pass *p = argument;
    const int64_t chunks = chunk_count(p);
    const int64_t bands = divide_up(p->inner, BAND_COLUMNS);
    for (int64_t index = first; index < end; index++) {
        const int64_t chunk = index / bands;
        const int64_t column = index % bands * BAND_COLUMNS;
        const int64_t row = chunk % chunks * chunk_length(p);
        const int64_t rows = smaller(chunk_length(p), p->count - row);
        const float *input = p->input + (chunk / chunks * p->count + row) * p->inner + column;
        float *output = p->output + chunk * p->inner + column;
        if (p->inner == 1) {
            *output = p->isa->reduce_row(p->kind, input, rows);
        } else {
            const int64_t columns = smaller(BAND_COLUMNS, p->inner - column);
            const reduce_job job = {
                p->kind, {1, 1, rows}, columns, {input, {0, 0, p->inner}}, .output = output};
            p->isa->reduce_rows(&job);
        }
    }
}

static onr_status run_reduction(const kernel_call *call)
{
    const pass *first = call->state;
    float *result = call->views[0].data;
    pass p = *first;
    p.input = call->views[1].data;
    for (size_t turn = 0; p.output != result; turn ^= 1) {
        const int64_t chunks = chunk_count(&p);
        p.output =
            chunks == 1 ? result : (float *)((char *)call->scratch + turn * partial_bytes(first));
        run_ranges(call->workers, p.outer * chunks * divide_up(p.inner, BAND_COLUMNS),
                   smaller(p.count, chunk_length(&p)) * smaller(p.inner, BAND_COLUMNS),
                   reduce_chunks, &p);
        p.input = p.output;
        p.count = chunks;
    }
    if (call->node->is.op == OP_REDUCE_MEAN) {
        const float count = (float)first->count;
        const pointwise_job job = {1, p.outer * p.inner, result,
                                   .operands = {{result, 0, false}, {&count, 0, true}}};
        p.isa->pointwise[OP_DIVIDE](&job);
    }
    return ONR_OK;
}

static const kernel reduction_kernel = {"reduce", sizeof(pass), bind_reduction,
                                        .run = run_reduction};

/* Finds the reduced axes in this order, and returns whether they are adjacent. */
static bool find_reduced(reduction *r, const shape *s, const axis_order *order, axis_set axes)
{
    bool is_together = true;
    bool has_gap = false;
    r->first_axis = r->end_axis = 0;
    for (int place = 0; place < s->rank; place++) {
        const int axis = order->axes[place];
        if (dim_is_always(s->sizes[axis], 1)) {
            continue;
        }
        if (axes & axis_bit(axis)) {
            is_together &= !has_gap;
            r->first_axis = r->end_axis == 0 ? place : r->first_axis;
            r->end_axis = place + 1;
        } else {
            has_gap = r->end_axis > 0;
        }
    }
    return is_together;
}

void lower_reduction(const simd *isa, lowering *l, const group *fused)
{
    value x = fused->result;
    const axis_set axes = (axis_set)x->is.integers[0];
    placement input = lower_operand(l, operand(x, 0));
    axis_order order = placement_order(&input);
    reduction r = {.isa = isa};
    if (!find_reduced(&r, &input.shape, &order, axes)) {
        order = order_ending_with(&order, x->shape.rank, axes);
        find_reduced(&r, &input.shape, &order, axes);
    }
    input = lower_operand_in(l, operand(x, 0), &order);
    const placement output = lower_result(l, x, &order);
    const placement placements[] = {placement_arranged(&output, &order),
                                    placement_arranged(&input, &order)};
    lower_emit(l, &reduction_kernel, x, &r, sizeof r, placements, 2);
}
