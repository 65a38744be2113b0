/* A few float rows, as in decoding, multiply the quantized weights (codes) directly, at memory
 * speed. So does any number of rows if the format lets A be quantized to int8. With more float
 * rows, as in prefill, or with a codebook or irregular blocks, each panel is dequantized a piece at
 * a time for the float32 microkernel. */
#include "base/arithmetic.h"
#include "base/os/cpu.h"
#include "kernels/gemm/block_quantized/block_quantized.h"
#include "kernels/gemm/block_quantized/packing.h"
#include "kernels/gemm/driver.h"
#include "kernels/simd/block_quantized/loops.h"
enum {
    VIEW_RESULT,
    VIEW_A,
    VIEW_CODES,
    VIEW_SCALES,
    VIEW_ZERO_POINTS,
    VIEW_GROUPS
};

enum {
    MAX_FLOAT_ROWS = 8,  /* With more, dequantizing pays. */
    MAX_TASK_ROWS = 192, /* A multiple of both microkernels' heights. */
    MAX_TASK_PANELS = 8,
    LONG_BLOCK = 64,
    TASKS_PER_THREAD = 8,
    /* Both are whole words at every bit width. A short piece stays in the L1 cache, and a long one
     * saves passes over the sums of many rows. */
    SHORT_PIECE_DEPTH = 64,
    PIECE_DEPTH = 256,
    MAX_SHORT_PIECE_ROWS = 48,
    /* The integer sum of a larger block could overflow. */
    MAX_INT8_BLOCK = 1 << 15
};

typedef struct block_matmul_job {
    const simd *isa;
    const block_loops *loops;
    const block_method *method; /* NULL if it dequantizes. */
    block_panel sizes;
    int64_t code_words; /* For one column. */
    int64_t zero_point_words;
    lattice rows;
    int64_t depth;
    matrix_loops result;
    int64_t task_rows;
    int64_t task_columns;
    size_t own_scratch;    /* Where the staged rows or the workers' pieces start. */
    int64_t staged_stride; /* In bytes. */
} block_matmul_job;

/* ---- Binding ---- */

const block_loops *block_loops_for(const simd *isa, bool *has_dot)
{
#ifdef HAVE_ISA_AVX512
    if (isa == &simd_avx512) {
        *has_dot = cpu_has_avx512_vnni();
        return &block_loops_avx512;
    }
#endif
#ifdef HAVE_ISA_AVX2
    if (isa == &simd_avx2) {
        *has_dot = cpu_has_avx_vnni();
        return &block_loops_avx2;
    }
#endif
#ifdef HAVE_ISA_NEON
    if (isa == &simd_neon) {
        *has_dot = cpu_has_neon_dot();
        return &block_loops_neon;
    }
#endif
    *has_dot = false;
    return &block_loops_plain;
}

/* The 24-bit method has work to do at the end of each block, which with short blocks and many rows
 * costs more than dequantizing. */
static bool suits_digits(block_format format, int64_t rows)
{
    return format.size >= LONG_BLOCK || rows <= format.size;
}

static const block_method *choose_method(const block_matmul_job *p, const block_weight *w,
                                         bool has_dot)
{
    const block_format format = w->format;
    if (format.codebook || w->groups || format.size % MIN_BLOCK != 0) {
        return NULL;
    }
    const int64_t rows = lattice_count(&p->rows);
    const block_method *int8 = has_dot ? p->loops->int8_dot : p->loops->int8;
    const bool fits = format.bits <= int8->max_code_bits && format.size <= MAX_INT8_BLOCK;
    if (fits && format.allows_int8) {
        return int8;
    }
    if (fits && has_dot && suits_digits(format, rows)) {
        return p->loops->int24_dot;
    }
    return rows <= MAX_FLOAT_ROWS ? p->loops->floats : NULL;
}

static void describe_weight(block_matmul_job *p, const block_weight *w)
{
    const block_format format = w->format;
    const int64_t blocks = divide_up(p->depth, format.size);
    p->sizes =
        (block_panel){format.bits, format.size, blocks, .levels = codebook_levels(format.codebook)};
    p->code_words = packed_words(w->codes->type, format.bits, blocks * format.size);
    if (w->zero_points) {
        p->sizes.has_float_zero_points = onr_type_is_floating(w->zero_points->type);
        p->zero_point_words = packed_words(w->zero_points->type, format.bits, blocks);
    }
}

static size_t bind_block_matmul(const kernel_call *call)
{
    block_matmul_job *p = call->state;
    const view *a = &call->views[VIEW_A];
    const block_weight w = block_weight_of(call->node);
    for (int axis = 0; axis < a->rank - 1; axis++) {
        lattice_append(&p->rows, a->shape[axis], a->strides[axis]);
    }
    bool has_dot = false;
    p->isa = epilogue_isa(call);
    p->loops = block_loops_for(p->isa, &has_dot);
    p->depth = a->shape[a->rank - 1];
    describe_weight(p, &w);
    p->method = choose_method(p, &w, has_dot);
    p->own_scratch = memory_align(epilogue_bind(call, &p->result));

    const int64_t rows = lattice_count(&p->rows);
    const int64_t threads = pool_size(call->workers);
    const int64_t width = p->isa->panel_columns;
    const int64_t panels = p->result.columns / width / (threads * TASKS_PER_THREAD);
    p->task_rows = round_up(even_part(rows, MAX_TASK_ROWS), BLOCK_TILE_ROWS);
    p->task_columns = larger(1, smaller(panels, MAX_TASK_PANELS)) * width;
    if (!p->method) {
        return p->own_scratch + (size_t)(threads * PIECE_DEPTH * width) * sizeof(float);
    }
    const int64_t block_bytes =
        (int64_t)sizeof(block_summary) + w.format.size * p->method->element_bytes;
    p->staged_stride = round_up(p->sizes.blocks * block_bytes, MEMORY_ALIGNMENT);
    return p->own_scratch + (size_t)(rows * p->staged_stride);
}

/* ---- Running ---- */

static char *own_scratch(const kernel_call *call)
{
    return (char *)call->scratch + ((const block_matmul_job *)call->state)->own_scratch;
}

static void stage_rows(void *argument, int64_t first, int64_t end, int worker)
{
    (void)worker;
    const kernel_call *call = argument;
    const block_matmul_job *p = call->state;
    const float *a = call->views[VIEW_A].data;
    for (int64_t row = first; row < end; row++) {
        p->method->stage(own_scratch(call) + row * p->staged_stride,
                         a + lattice_offset(&p->rows, row), p->depth, &p->sizes);
    }
}

static block_panel panel_from(const kernel_call *call, int64_t column)
{
    const block_matmul_job *p = call->state;
    const view *views = call->views;
    const int operands = call->node->is.operand_count;
    block_panel panel = p->sizes;
    panel.columns = smaller(p->isa->panel_columns, p->result.columns - column);
    panel.codes = (const uint32_t *)views[VIEW_CODES].data + column * p->code_words;
    panel.scales = (const float *)views[VIEW_SCALES].data + column * panel.blocks;
    if (operands >= VIEW_ZERO_POINTS) {
        panel.zero_points =
            (const uint32_t *)views[VIEW_ZERO_POINTS].data + column * p->zero_point_words;
    }
    panel.groups = operands >= VIEW_GROUPS ? views[VIEW_GROUPS].data : NULL;
    return panel;
}

static void multiply_dequantized(const kernel_call *call, const block_job *whole, int64_t first_row,
                                 int worker)
{
    const block_matmul_job *p = call->state;
    float *piece = (float *)own_scratch(call) + worker * p->isa->panel_columns * PIECE_DEPTH;
    int64_t rows[MAX_TASK_ROWS];
    lattice_offsets(&p->rows, first_row, whole->rows, rows);
    const int64_t step =
        lattice_count(&p->rows) <= MAX_SHORT_PIECE_ROWS ? SHORT_PIECE_DEPTH : PIECE_DEPTH;
    for (int64_t k = 0; k < p->depth; k += step) {
        const int64_t depth = smaller(step, p->depth - k);
        const bool is_last = k + depth == p->depth;
        const microkernel_job job = {.a = call->views[VIEW_A].data,
                                     .rows = rows,
                                     .row_count = whole->rows,
                                     .runs = &k,
                                     .run_count = 1,
                                     .run_length = depth,
                                     .a_step = 1,
                                     .b = piece,
                                     .b_depth = depth,
                                     .columns = whole->panel.columns,
                                     .output = whole->output,
                                     .output_stride = whole->output_stride,
                                     .accumulates = k > 0,
                                     .is_last = is_last,
                                     .finish = is_last ? whole->finish : (finish){0},
                                     .prefetch = piece};
        p->loops->dequantize(piece, &whole->panel, k, depth);
        p->isa->microkernel(&job);
    }
}

static void run_task(void *argument, int64_t index, int worker)
{
    const kernel_call *call = argument;
    const block_matmul_job *p = call->state;
    const int64_t columns = p->result.columns;
    const int64_t across = divide_up(columns, p->task_columns);
    region part = {.row = index / across * p->task_rows,
                   .column = index % across * p->task_columns};
    part.rows = smaller(p->task_rows, lattice_count(&p->rows) - part.row);
    part.columns = smaller(p->task_columns, columns - part.column);
    for (int64_t column = part.column; column < part.column + part.columns;
         column += p->isa->panel_columns) {
        const block_job job = {.panel = panel_from(call, column),
                               .staged = own_scratch(call) + part.row * p->staged_stride,
                               .staged_stride = p->staged_stride,
                               .rows = part.rows,
                               .output = (float *)call->views[VIEW_RESULT].data +
                                         part.row * columns + column,
                               .output_stride = columns,
                               .finish = epilogue_finish(call, part.row, column)};
        if (p->method) {
            p->method->multiply(&job);
        } else {
            multiply_dequantized(call, &job, part.row, worker);
        }
    }
    epilogue_run(call, &p->result, part, worker);
}

static onr_status run_block_matmul(const kernel_call *call)
{
    const block_matmul_job *p = call->state;
    const int64_t rows = lattice_count(&p->rows);
    if (p->method) {
        run_ranges(call->workers, rows, p->depth, stage_rows, (void *)call);
    }
    const double work = (double)(rows * p->result.columns) * (double)p->depth;
    pool_run(work < MIN_TASK_WORK ? NULL : call->workers,
             divide_up(rows, p->task_rows) * divide_up(p->result.columns, p->task_columns),
             run_task, (void *)call);
    return ONR_OK;
}

static const kernel block_matmul_kernel = {"block_matmul", sizeof(block_matmul_job),
                                           bind_block_matmul, .run = run_block_matmul};
/* The name tells a profile, and `validate`, that the activations may be quantized. */
static const kernel block_matmul_int8_kernel = {"block_matmul_int8", sizeof(block_matmul_job),
                                                bind_block_matmul, .run = run_block_matmul};

/* ---- Lowering ---- */

bool accepts_block_matmul(value x)
{
    const block_weight w = block_weight_of(x);
    int64_t sizes[MAX_RANK];
    return shape_is_static(&w.scales->shape, sizes) && sizes[1] > 0 &&
           sizes[1] <= INT32_MAX / w.format.size;
}

void lower_block_matmul(const simd *isa, lowering *l, const group *fused)
{
    value x = fused->anchor;
    const block_weight w = block_weight_of(x);
    const int64_t blocks = w.scales->shape.sizes[1]->present;
    anchor_step step = {w.format.allows_int8 ? &block_matmul_int8_kernel : &block_matmul_kernel,
                        .order = order_row_major()};
    step.operands[0] = lower_operand_rows(l, operand(x, 0));
    step.operands[1] = lower_block_panels(isa, l, x, w.codes, blocks * w.format.size);
    step.extras[step.extra_count++] = lower_block_panels(isa, l, x, w.scales, blocks);
    if (w.zero_points) {
        step.extras[step.extra_count++] = lower_block_panels(isa, l, x, w.zero_points, blocks);
    }
    if (w.groups) {
        step.extras[step.extra_count++] = lower_operand_in(l, w.groups, &step.order);
    }
    lower_with_epilogue(isa, l, fused, &step);
}
