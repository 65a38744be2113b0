#include "train/adapt/merged_weight.h"

#include "base/arithmetic.h"
#include "kernels/backend.h"
#include "kernels/gemm/panels.h"
#include "kernels/nn/loops.h"
#include "kernels/pointwise/loops.h"

enum {
    /* A block stays in the L2 cache until it has been written. */
    BLOCK_ELEMENTS = 1 << 15,
    MAX_BLOCK_ROWS = 16 * TILE_ROWS
};

/* The parts of the space, as one weight uses it. */
typedef struct buffers {
    float *panels; /* Of the right factor. */
    float *left;   /* The block's rows of the other. */
    float *update;
    void *sums;   /* In float32, or float64 for such a weight. */
    void *stored; /* In the weight's type. */
    size_t size;
} buffers;

static int64_t block_rows(const merged_weight *m)
{
    return smaller(round_up(divide_up(BLOCK_ELEMENTS, m->right.shape[1]), TILE_ROWS),
                   MAX_BLOCK_ROWS);
}

/* `memory` may be NULL, to learn the size. */
static buffers lay_out(const merged_weight *m, char *memory)
{
    const int64_t rank = m->right.shape[0];
    const int64_t block = block_rows(m) * m->right.shape[1];
    const int64_t floats[] = {panels_size(gemm_panels(m->space->isa), rank, m->right.shape[1]),
                              block_rows(m) * rank, block, 2 * block, block};
    void *starts[COUNT_OF(floats)];
    size_t size = 0;
    for (size_t i = 0; i < COUNT_OF(floats); i++) {
        starts[i] = memory ? memory + size : NULL;
        size += memory_align((size_t)floats[i] * sizeof(float));
    }
    return (buffers){starts[0], starts[1], starts[2], starts[3], starts[4], size};
}

/* Sets `output` to some rows of the update, plus the addend unless that is NULL. */
static void multiply_rows(const merged_weight *m, const buffers *in, int64_t first, int64_t count,
                          const float *addend, float *output)
{
    const simd *isa = m->space->isa;
    const int64_t rank = m->right.shape[0];
    const int64_t step = m->left.strides[0] * (int64_t)sizeof(float);
    int64_t rows[MAX_BLOCK_ROWS];
    for (int64_t row = 0; row < count; row++) {
        rows[row] = row * rank;
        isa->elements->convert(ONR_TYPE_FLOAT32, (const char *)m->left.data + (first + row) * step,
                               m->left.strides[1], ONR_TYPE_FLOAT32, in->left + rows[row], 1, rank);
    }
    isa->nn->scale_row(in->left, in->left, count * rank, m->scale);
    isa->microkernel(&(microkernel_job){.a = in->left,
                                        .rows = rows,
                                        .row_count = count,
                                        .runs = rows,
                                        .run_count = 1,
                                        .run_length = rank,
                                        .a_step = 1,
                                        .b = in->panels,
                                        .b_depth = rank,
                                        .columns = m->right.shape[1],
                                        .output = output,
                                        .output_stride = m->right.shape[1],
                                        .is_last = true,
                                        .finish.residual = addend,
                                        .prefetch = in->panels});
}

static const void *merge_rows(const merged_weight *m, const buffers *in, const void *old,
                              int64_t first, int64_t rows)
{
    const element_loops *elements = m->space->isa->elements;
    const onr_type type = m->weight->type;
    const onr_type wide = type == ONR_TYPE_FLOAT64 ? type : ONR_TYPE_FLOAT32;
    const int64_t count = rows * m->right.shape[1];
    elements->convert(type, old, 1, wide, in->sums, 1, count);
    if (wide == ONR_TYPE_FLOAT32) {
        multiply_rows(m, in, first, rows, in->sums, in->sums);
    } else {
        multiply_rows(m, in, first, rows, NULL, in->update);
        for (int64_t i = 0; i < count; i++) {
            ((double *)in->sums)[i] += in->update[i];
        }
    }
    if (type == wide) {
        return in->sums;
    }
    elements->convert(wide, in->sums, 1, type, in->stored, 1, count);
    return in->stored;
}

static const void *read_block(const byte_source *self, size_t offset, size_t *size)
{
    const merged_weight *m = (const merged_weight *)self;
    const onr_tensor *weight = m->weight;
    const buffers in = lay_out(m, m->space->memory);
    const size_t row_bytes = (size_t)weight->shape[1] * onr_type_size(weight->type);
    const int64_t first = (int64_t)(offset / row_bytes);
    const int64_t rows = smaller(block_rows(m), weight->shape[0] - first);
    if (first == 0) {
        panels_pack(gemm_panels(m->space->isa), &m->right, 1, in.panels, NULL);
    }
    const void *merged = merge_rows(m, &in, (const char *)weight->data + offset, first, rows);
    if (first + rows == weight->shape[0]) {
        storage_drop_pages(weight->storage, weight->data, tensor_bytes(weight));
    }
    *size = (size_t)rows * row_bytes;
    return merged;
}

static view matrix_of(const onr_tensor *x, bool is_transposed)
{
    const int64_t strides[] = {x->shape[1], 1};
    return (view){x->data,
                  x->type,
                  2,
                  {x->shape[is_transposed], x->shape[!is_transposed]},
                  {strides[is_transposed], strides[!is_transposed]}};
}

onr_status merged_weight_create(merge_space *space, const onr_tensor *weight, bool is_transposed,
                                const onr_tensor *a, const onr_tensor *b, double scale,
                                merged_weight *merged)
{
    if (!space->isa) {
        const backend *best = NULL;
        const onr_status status = cpu_backend("auto", &best);
        if (status != ONR_OK) {
            return status;
        }
        /* The reference back end has no loops. */
        space->isa = best->kernels ? best->kernels : &simd_plain;
    }
    *merged = (merged_weight){{read_block},
                              space,
                              weight,
                              matrix_of(is_transposed ? b : a, !is_transposed),
                              matrix_of(is_transposed ? a : b, !is_transposed),
                              (float)scale};
    const size_t size = lay_out(merged, NULL).size;
    if (size > space->size) {
        memory_free(space->memory);
        space->memory = memory_allocate_aligned(size);
        space->size = space->memory ? size : 0;
    }
    return space->memory ? ONR_OK : fail_memory();
}

void merge_space_free(merge_space *space)
{
    memory_free(space->memory);
    *space = (merge_space){0};
}
