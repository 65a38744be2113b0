/* A copy of a model with other values for its weights. */
#include "onnx/program.h"
#include "onnx/write/editor.h"

onr_status onnx_model_with_weights(const onnx_model *base, const onr_tensor *const *tensors,
                                   onnx_model **changed)
{
    *changed = NULL;
    model_editor *editor = NULL;
    onr_status status = editor_open(base, tensors, &editor);
    status = status == ONR_OK ? editor_finish(editor, changed) : status;
    for (size_t i = 0; status == ONR_OK && i < base->weights.count; i++) {
        (*changed)->weights.items[i].is_added = base->weights.items[i].is_added;
        (*changed)->weights.items[i].is_for_transposed = base->weights.items[i].is_for_transposed;
    }
    return status;
}

void onnx_model_mark_changed(onnx_model *model, size_t weight)
{
    model->weights.items[weight].is_changed = true;
}
