#include "train/adapt/new_weight.h"

#include <math.h>
#include <string.h>

const char *new_weight_add(model_editor *editor, uint64_t seed, new_weight wanted)
{
    const char *name = editor_unique_name(editor, wanted.name);
    onr_tensor *values = NULL;
    if (!editor_is_valid(editor) ||
        !editor_check(editor,
                      onr_tensor_create(ONR_TYPE_FLOAT32, wanted.rank, wanted.shape, &values))) {
        return name;
    }
    const uint64_t key = hash_bytes(hash_word(0, seed), name, strlen(name));
    for (int64_t i = 0; wanted.fan_in > 0 && i < values->count; i++) {
        const uint64_t bits = hash_word(hash_word(hash_word(key, (uint64_t)i), key), 0);
        ((float *)values->data)[i] =
            (float)(((double)(bits >> 11) * 0x1p-52 - 1) / sqrt((double)wanted.fan_in));
    }
    editor_add_weight(editor, name, values, wanted.is_for_transposed);
    onr_tensor_release(values);
    return name;
}
