/* Finds the matrices that an exporter wrote twice, such as an embedding and its transpose in a
 * language model's head. Equal values alone prove little, since a fresh model's layers are often
 * clones of one. */
#include <stdlib.h>
#include <string.h>

#include "onnx/weights/roles.h"

enum {
    /* Bounds the comparisons among many matrices that look alike. */
    MAX_EARLIER_MATRICES = 64
};

typedef struct matrix {
    uint64_t hash; /* Of what transposing leaves as it is. */
    size_t weight;
    const onr_tensor *tensor;
    const char *parameter;
} matrix;

static uint64_t hash_corners(const onr_tensor *tensor)
{
    const size_t size = onr_type_size(tensor->type);
    const uint64_t hash = hash_word(hash_word(0, tensor->type), (uint64_t)tensor->count);
    return hash_bytes(hash_bytes(hash, element_address(tensor, 0), size),
                      element_address(tensor, tensor->count - 1), size);
}

static int compare_matrices(const void *first, const void *second)
{
    const matrix *a = first;
    const matrix *b = second;
    return a->hash != b->hash ? (a->hash > b->hash) - (a->hash < b->hash)
                              : (a->weight > b->weight) - (a->weight < b->weight);
}

static bool are_equal(const onr_tensor *a, const onr_tensor *b)
{
    return tensors_are_alike(a, b) && memcmp(a->data, b->data, tensor_bytes(a)) == 0;
}

static bool are_transposes(const onr_tensor *a, const onr_tensor *b)
{
    enum {
        BAND = 16 /* Rows of `a` that go together, so that `b` is read by the cache line. */
    };
    const int64_t rows = a->shape[0];
    const int64_t columns = a->shape[1];
    const size_t size = onr_type_size(a->type);
    bool is_same = a->type == b->type && rows == b->shape[1] && columns == b->shape[0];
    for (int64_t top = 0; is_same && top < rows; top += BAND) {
        for (int64_t column = 0; is_same && column < columns; column++) {
            for (int64_t row = top; row < top + BAND && row < rows; row++) {
                is_same &= memcmp(element_address(a, row * columns + column),
                                  element_address(b, column * rows + row), size) == 0;
            }
        }
    }
    return is_same;
}

/* Returns whether it has tied the later one to the earlier. */
static bool compare(const matrix *earlier, const matrix *later, weight_analysis *analyses)
{
    weight_analysis *owner = &analyses[earlier->weight];
    weight_analysis *duplicate = &analyses[later->weight];
    const bool is_recorded = earlier->parameter && later->parameter;
    if (owner->owner != earlier->weight ||
        (is_recorded && earlier->parameter != later->parameter)) {
        return false;
    }
    const bool is_equal = are_equal(earlier->tensor, later->tensor);
    if (!is_equal && !are_transposes(earlier->tensor, later->tensor)) {
        return false;
    }
    if (is_equal && !is_recorded && owner->is_table == duplicate->is_table) {
        duplicate->is_doubtful = true;
        return false;
    }
    duplicate->owner = earlier->weight;
    duplicate->is_transposed = !is_equal;
    return true;
}

onr_status tie_weights(const onnx_model *model, const provenance *origins,
                       weight_analysis *analyses)
{
    matrix *matrices = memory_allocate(model->weights.count, sizeof *matrices);
    if (!matrices) {
        return fail_memory();
    }
    size_t count = 0;
    for (size_t i = 0; i < model->weights.count; i++) {
        const onnx_weight *weight = &model->weights.items[i];
        const char *parameter = provenance_of_tensor(origins, weight->name).parameter;
        if (analyses[i].role == WEIGHT_LEARNED && weight->tensor->rank == 2 && !weight->is_added &&
            (parameter || !tensor_is_uniform(weight->tensor))) {
            matrices[count++] =
                (matrix){hash_corners(weight->tensor), i, weight->tensor, parameter};
        }
    }
    qsort(matrices, count, sizeof *matrices, compare_matrices);
    for (size_t i = 1, first = 0; i < count; i++) {
        first = matrices[i].hash == matrices[first].hash ? first : i;
        for (size_t j = first; j < i && j < first + MAX_EARLIER_MATRICES; j++) {
            if (compare(&matrices[j], &matrices[i], analyses)) {
                break;
            }
        }
    }
    memory_free(matrices);
    return ONR_OK;
}
