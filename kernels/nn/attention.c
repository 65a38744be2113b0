/* Flash attention: a block of queries meets the keys one block at a time, with an online softmax.
 * Only one block of scores exists at once, so memory is linear in the sequence length.
 *
 * Decoding, with few queries, reads the keys and values in place: see attention_decode.c. Prefill,
 * with many, packs them and uses the GEMM microkernel: see attention_prefill.c. */
#include "kernels/nn/attention.h"

#include <math.h>
#include <string.h>

#include "base/arithmetic.h"
#include "kernels/gemm/rounded/rounded.h"
#include "kernels/nn/lowerings.h"
#include "kernels/pointwise/loops.h"

enum {
    /* So few would not repay packing the keys and values. */
    MAX_DECODE_QUERIES = 4,
    MAX_DECODE_ROWS = 32,
    /* The split of the keys decides the rounding, so it cannot depend on the threads. */
    DECODE_TASKS = 32,
    MIN_PART_KEYS = 128,
    TASKS_PER_THREAD = 4
};

/* ---- Binding ---- */

void attention_describe(const kernel_call *call, int first_operand, const view *roles[VIEW_ROLES])
{
    attention *a = call->state;
    const int last = call->views->rank - 1;
    a->isa = isa_of(call);
    for (int role = 0; role < VIEW_ROLES; role++) {
        const int index = role < ATTENTION_ROLES ? attention_operand_index(call->node, role) : -1;
        const view *v = index >= 0 ? &call->views[first_operand + index] : roles[role];
        if (v) {
            a->views[role] = (attention_view){v, last > 1 ? v->strides[last - 2] : 0,
                                              v->strides[last - 1], v->strides[last]};
        }
    }
    const int64_t *sizes = roles[RESULT]->shape;
    const bool is_grouped = last > 1 && a->views[ATTENTION_KEYS].member == 0 &&
                            a->views[ATTENTION_VALUES].member == 0 &&
                            a->views[GRADIENTS + ATTENTION_KEYS].member == 0;
    a->heads = loop_nest_over(sizes, last - 1 - is_grouped, call->views, call->view_count);
    a->group = is_grouped ? sizes[last - 2] : 1;
    a->rows = sizes[last - 1] * a->group;
    a->keys = a->views[ATTENTION_KEYS].whole->shape[last - 1];
    a->depth = a->views[ATTENTION_KEYS].whole->shape[last];
    a->width = sizes[last];
    a->sum_stride = round_up(a->width, a->isa->lanes);
}

static int64_t widened_floats(const attention *a)
{
    const bool is_narrow = a->views[ATTENTION_KEYS].whole->type != ONR_TYPE_FLOAT32 ||
                           a->views[ATTENTION_VALUES].whole->type != ONR_TYPE_FLOAT32;
    return is_narrow ? BLOCK_KEYS * larger(a->depth, a->width) : 0;
}

static size_t bind_attention(const kernel_call *call)
{
    attention *a = call->state;
    const view *roles[VIEW_ROLES] = {[RESULT] = call->views};
    if (call->view_count > 1 + call->node->is.operand_count) {
        roles[STATISTICS] = &call->views[call->view_count - 1];
    }
    attention_describe(call, 1, roles);
    a->reads_in_place = a->rows <= smaller(MAX_DECODE_QUERIES * a->group, MAX_DECODE_ROWS) &&
                        a->views[ATTENTION_KEYS].column == 1 &&
                        a->views[ATTENTION_VALUES].column == 1;

    const int64_t threads = pool_size(call->workers);
    const int64_t heads = loop_nest_count(&a->heads);
    int64_t floats = BLOCK_QUERIES * a->sum_stride + widened_floats(a);
    int64_t part_floats = 0;
    if (a->reads_in_place) {
        a->head_tasks =
            larger(smaller(divide_up(DECODE_TASKS, heads), divide_up(a->keys, MIN_PART_KEYS)), 1);
        part_floats = a->head_tasks > 1 ? heads * a->head_tasks * attention_part_floats(a) : 0;
    } else {
        const int64_t for_threads = divide_up(threads * TASKS_PER_THREAD, heads);
        a->head_tasks = larger(divide_up(a->rows, BLOCK_QUERIES),
                               smaller(for_threads, divide_up(a->rows, 4 * TILE_ROWS)));
        floats += attention_prefill_floats(a);
    }
    a->worker_bytes = memory_align(sizeof(workspace) + (size_t)floats * sizeof(float));
    return a->worker_bytes * (size_t)threads + (size_t)part_floats * sizeof(float);
}

static size_t bind_bf16_attention(const kernel_call *call)
{
    ((attention *)call->state)->format = operand_format_for(isa_of(call), PRECISION_BF16);
    return bind_attention(call);
}

static size_t bind_i16_attention(const kernel_call *call)
{
    ((attention *)call->state)->format = operand_format_for(isa_of(call), PRECISION_I16);
    return bind_attention(call);
}

/* ---- A block of rows ---- */

static workspace *workspace_of(const kernel_call *call, int worker)
{
    const attention *a = call->state;
    return (workspace *)((char *)call->scratch + a->worker_bytes * (size_t)worker);
}

/* A row's position among the queries, and its query head in the group. */
typedef struct row_place {
    int64_t query;
    int64_t member;
} row_place;

static row_place place_of(const attention *a, int64_t row)
{
    return (row_place){row / a->group, row % a->group};
}

static row_place next_place(const attention *a, row_place at)
{
    return at.member + 1 < a->group ? (row_place){at.query, at.member + 1}
                                    : (row_place){at.query + 1, 0};
}

static int64_t offset_at(const attention *a, int role, row_place at)
{
    return at.query * a->views[role].row + at.member * a->views[role].member;
}

static float *floats_at(const query_block *b, int role, row_place at)
{
    return b->origins[role] ? (float *)b->origins[role] + offset_at(b->a, role, at) : NULL;
}

float *attention_row(const query_block *b, int role, int64_t row)
{
    return floats_at(b, role, place_of(b->a, b->first_row + row));
}

static key_range keys_at(const query_block *b, row_place at)
{
    const attention *a = b->a;
    const int64_t *starts = (const int64_t *)b->origins[ATTENTION_STARTS];
    const int64_t *ends = (const int64_t *)b->origins[ATTENTION_ENDS];
    return (key_range){starts ? larger(starts[offset_at(a, ATTENTION_STARTS, at)], 0) : 0,
                       ends ? smaller(ends[offset_at(a, ATTENTION_ENDS, at)], a->keys) : a->keys};
}

query_block attention_open_block(const kernel_call *call, int worker, int64_t head,
                                 int64_t first_row, int64_t rows)
{
    const attention *a = call->state;
    query_block b = {call,        a, workspace_of(call, worker), head, .first_row = first_row,
                     .rows = rows};
    b.sums = b.space->rest;
    b.widened = b.sums + BLOCK_QUERIES * a->sum_stride;
    b.own = b.widened + widened_floats(a);
    for (int role = 0; role < VIEW_ROLES; role++) {
        const view *v = a->views[role].whole;
        if (v) {
            b.origins[role] = (char *)v->data + loop_nest_offset(&a->heads, v, head) *
                                                    (int64_t)onr_type_size(v->type);
        }
    }
    row_place at = place_of(a, first_row);
    for (int64_t row = 0; row < rows; row++, at = next_place(a, at)) {
        b.space->rows[row] =
            (query_row){floats_at(&b, ATTENTION_QUERIES, at), floats_at(&b, ATTENTION_MASK, at),
                        keys_at(&b, at), floats_at(&b, RESULT, at)};
    }
    return b;
}

key_range attention_keys_seen(const query_block *b, int64_t first_row, int64_t rows)
{
    if (!b->origins[ATTENTION_STARTS] && !b->origins[ATTENTION_ENDS]) {
        return (key_range){0, b->a->keys};
    }
    key_range all = {b->a->keys, 0};
    row_place at = place_of(b->a, first_row);
    for (int64_t row = 0; row < rows; row++, at = next_place(b->a, at)) {
        const key_range own = keys_at(b, at);
        if (own.start < own.end) {
            all = (key_range){smaller(all.start, own.start), larger(all.end, own.end)};
        }
    }
    return (key_range){smaller(all.start, all.end), all.end};
}

view attention_read(const query_block *b, attention_role role, key_range keys)
{
    const attention_view *v = &b->a->views[role];
    const onr_type type = v->whole->type;
    const int64_t pitch = v->row * (int64_t)onr_type_size(type);
    const int64_t count = keys.end - keys.start;
    const int64_t width = role == ATTENTION_KEYS ? b->a->depth : b->a->width;
    char *first = b->origins[role] + keys.start * pitch;
    if (type == ONR_TYPE_FLOAT32) {
        return (view){first, type, 2, {count, width}, {v->row, v->column}};
    }
    const bool is_dense = v->row == width && v->column == 1;
    for (int64_t key = 0; key < (is_dense ? 1 : count); key++) {
        b->a->isa->elements->convert(type, first + key * pitch, v->column, ONR_TYPE_FLOAT32,
                                     b->widened + key * width, 1, is_dense ? count * width : width);
    }
    return (view){b->widened, ONR_TYPE_FLOAT32, 2, {count, width}, {width, 1}};
}

/* ---- The online softmax ---- */

void attention_reset(const query_block *b, bool counts_sinks)
{
    row_place at = place_of(b->a, b->first_row);
    for (int64_t row = 0; row < b->rows; row++, at = next_place(b->a, at)) {
        const float *sink = counts_sinks ? floats_at(b, ATTENTION_SINKS, at) : NULL;
        b->space->highest[row] = sink ? *sink : -INFINITY;
        b->space->totals[row] = sink && *sink != -INFINITY ? 1 : 0;
    }
}

online_softmax_job attention_softmax_job(const query_block *b, key_range keys)
{
    return (online_softmax_job){.scores = b->space->scores,
                                .stride = SCORE_STRIDE,
                                .rows = b->space->rows,
                                .row_count = b->rows,
                                .keys = keys,
                                .scale = (float)b->call->node->is.doubles[0],
                                .softcap = (float)b->call->node->is.doubles[1],
                                .has_uniform_mask = b->a->views[ATTENTION_MASK].column == 0,
                                .highest = b->space->highest,
                                .totals = b->space->totals};
}

void attention_update_softmax(const query_block *b, key_range keys, bool has_sums)
{
    const attention *a = b->a;
    float factors[BLOCK_QUERIES];
    online_softmax_job job = attention_softmax_job(b, keys);
    job.factors = factors;
    a->isa->nn->online_softmax(&job);
    for (int64_t row = 0; has_sums && row < b->rows; row++) {
        float *sums = b->sums + row * a->sum_stride;
        if (factors[row] != 1) {
            a->isa->nn->scale_row(sums, sums, a->width, factors[row]);
        }
    }
}

/* ---- The result ---- */

/* Attention weights of zero must still propagate a NaN or an infinity in the values. */
static void write_masked_row(const query_block *b, const query_row *row)
{
    memset(row->result, 0, (size_t)b->a->width * sizeof(float));
    for (int64_t key = row->keys.start; key < row->keys.end; key++) {
        const view values = attention_read(b, ATTENTION_VALUES, (key_range){key, key + 1});
        for (int64_t column = 0; column < b->a->width; column++) {
            row->result[column] += 0 * ((const float *)values.data)[column * values.strides[1]];
        }
    }
}

static bool is_hidden(const attention *a, const query_row *row)
{
    if (row->keys.start >= row->keys.end || !row->mask) {
        return row->keys.start >= row->keys.end;
    }
    const int64_t step = a->views[ATTENTION_MASK].column;
    return a->isa->reduce_row(REDUCE_MAXIMUM, row->mask + row->keys.start * step,
                              step ? row->keys.end - row->keys.start : 1) == -INFINITY;
}

static void write_statistics(const query_block *b, int64_t row)
{
    float *statistics = attention_row(b, STATISTICS, row);
    const float highest = b->space->highest[row];
    const float total = b->space->totals[row];
    const bool is_zeroed = b->call->node->is.integers[0] != KEEPS_NAN_ROWS && !(total > 0);
    statistics[STATISTIC_HIGHEST] = highest > -INFINITY ? highest : 0;
    statistics[STATISTIC_FACTOR] = is_zeroed ? 0 : 1 / total;
}

void attention_write_rows(const query_block *b)
{
    const attention *a = b->a;
    const masked_rows mode = (masked_rows)b->call->node->is.integers[0];
    for (int64_t i = 0; i < b->rows; i++) {
        const query_row *row = &b->space->rows[i];
        const float total = b->space->totals[i];
        if (b->origins[STATISTICS]) {
            write_statistics(b, i);
        }
        if (a->keys == 0 || (mode == ZEROES_NAN_ROWS && isnan(total))) {
            write_masked_row(b, row);
        } else if (mode == ZEROES_HIDDEN_ROWS && !(total > 0) && is_hidden(a, row)) {
            memset(row->result, 0, (size_t)a->width * sizeof(float));
        } else {
            /* A wholly masked row had weights of zero, so its sums are the result already. */
            const float factor = mode == ZEROES_NAN_ROWS && total == 0 ? 1 : 1 / total;
            a->isa->nn->scale_row(row->result, b->sums + i * a->sum_stride, a->width, factor);
        }
    }
}

/* ---- The step ---- */

static onr_status run_attention(const kernel_call *call)
{
    const attention *a = call->state;
    for (int worker = 0; !a->reads_in_place && worker < pool_size(call->workers); worker++) {
        workspace_of(call, worker)->packed_head = -1;
    }
    const int64_t heads = loop_nest_count(&a->heads);
    const double work = (double)(heads * larger(a->rows, TILE_ROWS)) * (double)a->keys *
                        (double)(a->depth + a->width);
    pool_run(work < MIN_PARALLEL_WORK ? NULL : call->workers, heads * a->head_tasks,
             a->reads_in_place ? attention_decode : attention_prefill, (void *)call);
    if (a->reads_in_place && a->head_tasks > 1) {
        pool_run(NULL, heads, attention_merge_parts, (void *)call);
    }
    return ONR_OK;
}

static const kernel attention_kernel = {"attention", sizeof(attention), bind_attention,
                                        .run = run_attention};

static const kernel rounded_kernels[] = {
    [PRECISION_BF16] = {"attention_bf16", sizeof(attention), bind_bf16_attention,
                        .run = run_attention},
    [PRECISION_I16] = {"attention_i16", sizeof(attention), bind_i16_attention,
                       .run = run_attention}};

void lower_attention_operands(lowering *l, value x, int count, placement *placements)
{
    const int mask = attention_operand_index(x, ATTENTION_MASK);
    placements[0] = lower_operand_rows(l, operand(x, ATTENTION_QUERIES));
    for (int i = ATTENTION_KEYS; i < count; i++) {
        placements[i] = lower_operand(l, operand(x, i));
        if (i == mask && !dim_is_always(placements[i].strides[x->shape.rank - 1], 0)) {
            placements[i] = lower_operand_rows(l, operand(x, i));
        }
    }
}

/* x is the attention, or its statistics. Those come last among the views, if they are wanted. */
static void lower_to(const kernel *k, const simd *isa, lowering *l, value x)
{
    const int last = x->shape.rank - 1;
    int count = 1 + x->is.operand_count;
    placement placements[2 + ATTENTION_ROLES];
    lower_attention_operands(l, x, x->is.operand_count, placements + 1);
    /* With heads and positions in the operand's order, the transposes around attention vanish. */
    const axis_order order = order_by_rows(&placements[1]);
    const axis_order plain = order_row_major();
    shape output = x->shape;
    output.sizes[last] = operand(x, ATTENTION_VALUES)->shape.sizes[last];
    value result = lower_take_variant(l, x, OP_ATTENTION);
    value statistics = lower_take_variant(l, x, OP_ATTENTION_STATISTICS);
    placements[0] =
        result ? lower_result(l, result, &order) : lower_temporary(l, x->type, &output, &order);
    if (statistics) {
        placements[count++] = lower_result(l, statistics, &plain);
    }
    lower_step(isa, l, x, k, placements, count);
}

void lower_attention(const simd *isa, lowering *l, const group *fused)
{
    lower_to(&attention_kernel, isa, l, fused->result);
}

void lower_rounded_attention(const simd *isa, cpu_precision precision, lowering *l,
                             const group *fused)
{
    lower_to(&rounded_kernels[precision], isa, l, fused->result);
}
