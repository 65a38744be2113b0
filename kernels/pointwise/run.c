/* The interpreter of pointwise programs. */
#include "base/arithmetic.h"
#include "kernels/data/copy.h"
#include "kernels/pointwise/loops.h"
#include "kernels/pointwise/program.h"

enum {
    /* An odd number of cache lines, so that the buffers map to different cache sets. */
    BUFFER_BYTES = BLOCK_BYTES + REPEAT_OVERRUN,
    /* Shorter rows would be mostly loop overhead and partial vectors, so they are joined. So
     * are rows of up to twice this that end inside a cache line, whose stores stall later loads. */
    NARROW_ROW_BYTES = 256
};

/* A view's elements from the start of a strip of rows. */
typedef struct strided {
    char *data;
    int64_t size;
    int64_t row_stride;
    int64_t column_stride;
    const view *folded;      /* NULL unless its columns are unevenly spaced. */
    bool is_staged;          /* It passes through a dense buffer. */
    const char *staged_from; /* What the buffer holds, so that a broadcast is staged once. */
    int64_t staged_columns;
} strided;

typedef struct interpreter {
    const program *code;
    const matrix_loops *over;
    char *buffers;        /* The registers, then one for each input. */
    int64_t first_column; /* Of the strip. */
    strided result;
    strided inputs[MAX_PROGRAM_INPUTS];
} interpreter;

static size_t worker_bytes(const program *code)
{
    return (size_t)(code->register_count + code->input_count) * BUFFER_BYTES;
}

size_t program_scratch(const program *code, const pool *workers)
{
    return worker_bytes(code) * (size_t)pool_size(workers);
}

static char *element_at(const strided *from, int64_t row, int64_t column)
{
    return from->data + (row * from->row_stride + column * from->column_stride) * from->size;
}

static void stage(const interpreter *m, const strided *from, const region *block, char *buffer)
{
    char *start = element_at(from, block->row, block->column);
    if (!from->folded && from->column_stride == 0 && from->size <= (int64_t)sizeof(uint64_t)) {
        m->code->isa->elements->repeat((int)from->size, buffer, start, from->row_stride,
                                       block->rows, block->columns);
        return;
    }
    const int64_t pieces = from->folded ? loop_nest_count(&m->over->folded) : 1;
    const int64_t columns = block->columns / pieces;
    for (int64_t piece = 0; piece < pieces; piece++) {
        const int64_t offset = piece ? loop_nest_offset(&m->over->folded, from->folded, piece) : 0;
        copy_matrix((size_t)from->size, block->rows, columns,
                    (matrix){buffer + piece * columns * from->size, block->columns, 1},
                    (matrix){start + offset * from->size, from->row_stride, from->column_stride});
    }
}

static operand_rows read_input(interpreter *m, int index, const region *block)
{
    strided *from = &m->inputs[index];
    const char *start = element_at(from, block->row, block->column);
    if (!from->is_staged) {
        return (operand_rows){start, from->row_stride, from->column_stride == 0};
    }
    char *buffer = m->buffers + (m->code->register_count + index) * BUFFER_BYTES;
    /* No block has more rows than an earlier one. */
    if (from->staged_from != start || from->staged_columns != block->columns) {
        stage(m, from, block, buffer);
        from->staged_from = start;
        from->staged_columns = block->columns;
    }
    return (operand_rows){buffer, block->columns, false};
}

static void convert_rows(const simd *isa, const instruction *cast, const pointwise_job *job)
{
    const operand_rows *from = job->operands;
    const char *source = from->data;
    char *target = job->output;
    for (int64_t row = 0; row < job->rows; row++) {
        if (row > 0) {
            source += from->row_stride * (int64_t)onr_type_size(cast->source_type);
            target += job->output_stride * (int64_t)onr_type_size(cast->type);
        }
        isa->elements->convert(cast->source_type, source, !from->is_splat, cast->type, target, 1,
                               job->columns);
    }
}

static void execute(const simd *isa, const instruction *next, pointwise_job *job, int64_t column)
{
    bool is_flat = job->rows > 1 && job->output_stride == job->columns;
    for (int i = 0; is_flat && i < next->source_count; i++) {
        is_flat = job->operands[i].row_stride == (job->operands[i].is_splat ? 0 : job->columns);
    }
    if (is_flat) {
        job->columns *= job->rows;
        job->rows = 1;
    }
    if (next->loop) {
        next->loop(job);
    } else if (next->source_count > 0) {
        convert_rows(isa, next, job);
    } else {
        /* A group with an iota has one axis, and so one row. */
        isa->elements->count_from(next->type, job->output, column, job->columns);
    }
}

static void run_block(interpreter *m, const region *block)
{
    const program *code = m->code;
    void *result = element_at(&m->result, block->row, block->column);
    pointwise_job job; /* Clearing it would take as long as a tiny instruction. */
    for (int step = 0; step < code->length; step++) {
        const instruction *next = &code->instructions[step];
        const bool is_last = step == code->length - 1;
        job.rows = block->rows;
        job.columns = block->columns;
        job.output = is_last ? result : m->buffers + next->target * BUFFER_BYTES;
        job.output_stride = is_last ? m->result.row_stride : block->columns;
        job.scalars[0] = next->scalars[0];
        job.scalars[1] = next->scalars[1];
        for (int i = 0; i < next->source_count; i++) {
            const slot *from = &next->sources[i];
            if (from->kind == SLOT_LITERAL) {
                job.operands[i] = (operand_rows){&from->literal, 0, true};
            } else if (from->kind == SLOT_INPUT) {
                job.operands[i] = read_input(m, from->index, block);
            } else if (from->kind == SLOT_REGISTER) {
                job.operands[i] =
                    (operand_rows){m->buffers + from->index * BUFFER_BYTES, block->columns, false};
            } else {
                job.operands[i] = (operand_rows){result, m->result.row_stride, false};
            }
        }
        execute(code->isa, next, &job, m->first_column + block->column);
    }
}

static bool has_even_columns(const view *v, const matrix_loops *over)
{
    int64_t stride = v->strides[over->column_axis] * over->columns;
    for (int loop = 0; loop < over->folded.rank; loop++) {
        stride /= over->folded.sizes[loop];
        if (v->strides[over->folded.axes[loop]] != stride) {
            return false;
        }
    }
    return true;
}

static strided strip_of(const view *v, int64_t size, const matrix_loops *over, const region *strip)
{
    const loop_nest *rows = &over->rows;
    strided made = {v->data, size, v->strides[rows->axes[rows->rank - 1]],
                    v->strides[over->column_axis], .folded = has_even_columns(v, over) ? NULL : v};
    const int64_t offset = strip->row > 0 ? loop_nest_offset(rows, v, strip->row) : 0;
    made.data += (offset + strip->column * made.column_stride) * size;
    return made;
}

/* Rows that are evenly spaced in every view. */
static void run_strip(interpreter *m, const view *views, const region *strip)
{
    const program *code = m->code;
    m->first_column = strip->column;
    m->result = strip_of(views, code->result_size, m->over, strip);
    const int64_t row_bytes = strip->columns * code->widest;
    const bool is_narrow = row_bytes < (row_bytes % MEMORY_ALIGNMENT ? 2 : 1) * NARROW_ROW_BYTES;
    const bool joins_rows = is_narrow && strip->rows > 1 && m->result.row_stride == strip->columns;
    bool uses_buffers = code->length > 1;
    for (int i = 0; i < code->input_count; i++) {
        strided *input = &m->inputs[i];
        *input = strip_of(&views[code->first_input + i], code->input_sizes[i], m->over, strip);
        input->is_staged =
            input->folded || (input->column_stride != 0 && input->column_stride != 1) ||
            (joins_rows && input->row_stride != input->column_stride * strip->columns);
        uses_buffers |= input->is_staged;
    }
    if (!uses_buffers || strip->rows * strip->columns * code->widest <= BLOCK_BYTES) {
        run_block(m, &(region){0, 0, strip->rows, strip->columns});
        return;
    }
    const int64_t elements = BLOCK_BYTES / code->widest;
    const int64_t columns = smaller(strip->columns, elements);
    const int64_t rows = elements / columns;
    for (int64_t row = 0; row < strip->rows; row += rows) {
        for (int64_t column = 0; column < strip->columns; column += columns) {
            const region block = {row, column, smaller(rows, strip->rows - row),
                                  smaller(columns, strip->columns - column)};
            run_block(m, &block);
        }
    }
}

void program_run(const program *code, const matrix_loops *over, const kernel_call *call,
                 region part, int worker)
{
    interpreter m;
    m.code = code;
    m.over = over;
    m.buffers = (char *)call->scratch + worker_bytes(code) * (size_t)worker;
    const int64_t strip_rows = over->rows.sizes[over->rows.rank - 1];
    const int64_t end = part.row + part.rows;
    for (; part.row < end; part.row += part.rows) {
        part.rows =
            smaller(end - part.row, strip_rows - (part.row > 0 ? part.row % strip_rows : 0));
        run_strip(&m, call->views, &part);
    }
}
