/* A model's fingerprint, by which checkpoints and adapters recognise it. */
#include <string.h>
#include <zlib.h>

#include "onnx/program.h"

static uLong add_string(uLong sum, const char *string)
{
    return crc32_z(sum, (const Bytef *)string, strlen(string) + 1);
}

static uLong add_tensor(uLong sum, const onr_tensor *tensor, bool has_values)
{
    sum = add_string(sum, onr_type_name(tensor->type));
    sum = crc32_z(sum, (const Bytef *)tensor->shape, (size_t)tensor->rank * sizeof *tensor->shape);
    if (has_values && tensor->count > 0) {
        sum = crc32_z(sum, tensor->data, tensor_bytes(tensor));
        storage_drop_pages(tensor->storage, tensor->data, tensor_bytes(tensor));
    }
    return sum;
}

uint32_t onnx_model_fingerprint(const onnx_model *model)
{
    const onnx_graph *body = &model->main.body;
    uLong sum = 0;
    for (int i = 0; i < body->node_count; i++) {
        sum = add_string(sum, body->nodes[i].origin.operator_name);
    }
    for (size_t i = 0; i < model->weights.count; i++) {
        const onnx_weight *weight = &model->weights.items[i];
        sum = add_tensor(add_string(sum, weight->name), weight->tensor, !weight->is_added);
    }
    for (int i = 0; i < body->initializer_count; i++) {
        const onr_tensor *tensor = body->initializers[i].tensor;
        if (tensor && !onr_type_is_floating(tensor->type)) {
            sum = add_tensor(sum, tensor, tensor->type != ONR_TYPE_STRING);
        }
    }
    return (uint32_t)sum;
}
