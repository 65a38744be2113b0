/* The interpreter of pointwise programs. */
#include "base/arithmetic.h"
#include "kernels/data/copy.h"
#include "kernels/pointwise/program.h"

enum {
    BLOCK_ELEMENTS = 1024,
    /* An odd number of cache lines, so that the buffers map to different cache sets. */
    BUFFER_ELEMENTS = BLOCK_ELEMENTS + 16,
    /* Shorter rows would be mostly loop overhead and partial vectors, so they are joined. */
    NARROW_COLUMNS = 16
};

/* A view's elements from the start of a strip of rows. */
typedef struct strided {
    char *data;
    onr_type type;
    int64_t row_stride;
    int64_t column_stride;
    bool is_staged;          /* It passes through a buffer of dense floats. */
    const char *staged_from; /* What the buffer holds, so that a broadcast is staged once. */
    int64_t staged_columns;
} strided;

typedef struct interpreter {
    const program *code;
    float *buffers; /* The registers, then one for each input. */
    strided result;
    strided inputs[MAX_PROGRAM_INPUTS];
} interpreter;

static size_t worker_elements(const program *code)
{
    return (size_t)(code->register_count + code->input_count) * BUFFER_ELEMENTS;
}

size_t program_scratch(const program *code, const pool *workers)
{
    return worker_elements(code) * sizeof(float) * (size_t)pool_size(workers);
}

static char *element_at(const strided *from, int64_t row, int64_t column)
{
    int64_t size = from->type == ONR_TYPE_BOOL ? 1 : sizeof(float);
    return from->data + (row * from->row_stride + column * from->column_stride) * size;
}

static void widen_bools(float *restrict target, const uint8_t *restrict bools, int64_t stride,
                        int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        target[i] = bools[i * stride] != 0;
    }
}

static void narrow_to_bools(uint8_t *restrict bools, const float *restrict floats, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        bools[i] = floats[i] != 0;
    }
}

static operand_rows read_input(strided *from, const region *block, float *buffer)
{
    const char *start = element_at(from, block->row, block->column);
    if (!from->is_staged) {
        return (operand_rows){(const float *)start, from->row_stride, from->column_stride == 0};
    }
    /* No block has more rows than an earlier one. */
    if (from->staged_from != start || from->staged_columns != block->columns) {
        if (from->type == ONR_TYPE_BOOL) {
            for (int64_t row = 0; row < block->rows; row++) {
                widen_bools(buffer + row * block->columns,
                            (const uint8_t *)start + row * from->row_stride, from->column_stride,
                            block->columns);
            }
        } else {
            copy_matrix(sizeof(float), block->rows, block->columns,
                        (matrix){(char *)buffer, block->columns, 1},
                        (matrix){(char *)start, from->row_stride, from->column_stride});
        }
        from->staged_from = start;
        from->staged_columns = block->columns;
    }
    return (operand_rows){buffer, block->columns, false};
}

static void execute(const program *code, const instruction *next, pointwise_job *job)
{
    bool is_flat = job->output_stride == job->columns;
    for (int i = 0; i < pointwise_rows[next->op].operand_count; i++) {
        is_flat &= job->operands[i].row_stride == (job->operands[i].is_splat ? 0 : job->columns);
    }
    if (is_flat) {
        job->columns *= job->rows;
        job->rows = 1;
    }
    code->isa->pointwise[next->op](job);
}

static void run_block(interpreter *m, const region *block)
{
    const program *code = m->code;
    operand_rows inputs[MAX_PROGRAM_INPUTS];
    for (int i = 0; i < code->input_count; i++) {
        float *buffer = m->buffers + (code->register_count + i) * BUFFER_ELEMENTS;
        inputs[i] = read_input(&m->inputs[i], block, buffer);
    }
    void *result = element_at(&m->result, block->row, block->column);
    for (int step = 0; step < code->length; step++) {
        const instruction *next = &code->instructions[step];
        pointwise_job job = {block->rows, block->columns,
                             m->buffers + next->target * BUFFER_ELEMENTS, block->columns,
                             .scalars = {next->scalars[0], next->scalars[1]}};
        if (step == code->length - 1 && !m->result.is_staged) {
            job.output = result;
            job.output_stride = m->result.row_stride;
        }
        for (int i = 0; i < MAX_POINTWISE_OPERANDS; i++) {
            const slot *from = &next->sources[i];
            if (from->kind == SLOT_LITERAL) {
                job.operands[i] = (operand_rows){&from->literal, 0, true};
            } else if (from->kind == SLOT_INPUT) {
                job.operands[i] = inputs[from->index];
            } else if (from->kind == SLOT_REGISTER) {
                const float *held = m->buffers + from->index * BUFFER_ELEMENTS;
                job.operands[i] = (operand_rows){held, block->columns, false};
            } else {
                job.operands[i] = (operand_rows){result, m->result.row_stride, false};
            }
        }
        execute(code, next, &job);
    }
    if (m->result.is_staged) {
        const float *last =
            m->buffers + code->instructions[code->length - 1].target * BUFFER_ELEMENTS;
        for (int64_t row = 0; row < block->rows; row++) {
            narrow_to_bools((uint8_t *)result + row * m->result.row_stride,
                            last + row * block->columns, block->columns);
        }
    }
}

static strided strip_of(const view *v, const matrix_loops *over, const region *strip)
{
    const loop_nest *rows = &over->rows;
    strided made = {v->data, v->type, v->strides[rows->axes[rows->rank - 1]],
                    v->strides[over->column_axis], .is_staged = v->type == ONR_TYPE_BOOL};
    int64_t offset = loop_nest_offset(rows, v, strip->row) + strip->column * made.column_stride;
    made.data += offset * (int64_t)(made.is_staged ? 1 : sizeof(float));
    return made;
}

/* Rows that are evenly spaced in every view. */
static void run_strip(interpreter *m, const matrix_loops *over, const view *views,
                      const region *strip)
{
    const program *code = m->code;
    const bool joins_rows = over->columns < NARROW_COLUMNS && strip->rows > 1;
    m->result = strip_of(views, over, strip);
    bool uses_buffers = code->length > 1 || m->result.is_staged;
    for (int i = 0; i < code->input_count; i++) {
        strided *input = &m->inputs[i];
        *input = strip_of(&views[code->first_input + i], over, strip);
        input->is_staged |= input->column_stride != 0 && input->column_stride != 1;
        input->is_staged |= joins_rows && input->row_stride != input->column_stride * over->columns;
        uses_buffers |= input->is_staged;
    }
    const int64_t columns = uses_buffers ? smaller(strip->columns, BLOCK_ELEMENTS) : strip->columns;
    const int64_t rows = uses_buffers ? BLOCK_ELEMENTS / columns : strip->rows;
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
    m.buffers = (float *)call->scratch + worker_elements(code) * (size_t)worker;
    const int64_t strip_rows = over->rows.sizes[over->rows.rank - 1];
    const int64_t end = part.row + part.rows;
    for (; part.row < end; part.row += part.rows) {
        part.rows = smaller(end - part.row, strip_rows - part.row % strip_rows);
        run_strip(&m, over, call->views, &part);
    }
}
