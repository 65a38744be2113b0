/* The model handle: loading, and reading what a model declares. */
#include "api/arguments.h"
#include "engine/model.h"
#include "train/data/preprocessing.h"

onr_status onr_model_load(const char *path, const onr_options *options, onr_model **model)
{
    if (model) {
        *model = NULL;
    }
    return path && model ? model_load_file(path, options, model) : fail_for_null_argument();
}

onr_status onr_model_load_memory(const void *bytes, size_t size, const onr_options *options,
                                 onr_model **model)
{
    if (model) {
        *model = NULL;
    }
    return bytes && model ? model_load_memory(bytes, size, options, model)
                          : fail_for_null_argument();
}

void onr_model_release(onr_model *model)
{
    model_release(model);
}

size_t onr_model_input_count(const onr_model *model)
{
    return model ? model->summary->input_count : 0;
}

const onr_port *onr_model_input(const onr_model *model, size_t index)
{
    return index < onr_model_input_count(model) ? &model->summary->inputs[index] : NULL;
}

size_t onr_model_output_count(const onr_model *model)
{
    return model ? model->summary->output_count : 0;
}

const onr_port *onr_model_output(const onr_model *model, size_t index)
{
    return index < onr_model_output_count(model) ? &model->summary->outputs[index] : NULL;
}

const char *onr_port_name(const onr_port *port)
{
    return port ? port->name : NULL;
}

onr_type onr_port_type(const onr_port *port)
{
    return port ? port->type : ONR_TYPE_UNDEFINED;
}

const onr_port *onr_port_item(const onr_port *port, size_t index)
{
    return port && index < port->item_count ? &port->items[index] : NULL;
}

int onr_port_rank(const onr_port *port)
{
    return port ? port->rank : -1;
}

int64_t onr_port_size(const onr_port *port, int axis)
{
    return axis >= 0 && axis < onr_port_rank(port) ? port->sizes[axis] : 0;
}

const char *onr_port_size_name(const onr_port *port, int axis)
{
    return axis >= 0 && axis < onr_port_rank(port) ? port->size_names[axis] : NULL;
}

bool onr_port_has_default(const onr_port *port)
{
    return port && port->has_default;
}

const onr_model_facts *onr_model_get_facts(const onr_model *model)
{
    return model ? &model->facts : NULL;
}

const onr_opset *onr_model_opset(const onr_model *model, size_t index)
{
    return model && index < model->summary->opset_count ? &model->summary->opsets[index] : NULL;
}

const onr_metadata *onr_model_metadata(const onr_model *model, size_t index)
{
    return model && index < model->summary->metadata_count ? &model->summary->metadata[index]
                                                           : NULL;
}

const onr_operator_use *onr_model_operator(const onr_model *model, size_t index)
{
    return model && index < model->summary->operator_count ? &model->summary->operators[index]
                                                           : NULL;
}

const char *onr_model_data_file(const onr_model *model, size_t index)
{
    return model && index < model->summary->data_file_count ? model->summary->data_files[index]
                                                            : NULL;
}

onr_status onr_model_node(const onr_model *model, size_t index, const onr_node **described)
{
    if (!model || !described) {
        return fail_for_null_argument();
    }
    size_t count = 0;
    onr_status status = onnx_model_nodes(model->source, described, &count);
    *described = index < count ? *described + index : NULL;
    return status;
}

bool onr_model_has_tensor(const onr_model *model, const char *name)
{
    return model && name && onnx_model_has_tensor(model->source, name);
}

uint64_t onr_model_counter(const onr_model *model, onr_counter counter)
{
    return model ? cache_counter(model->cache, counter) : 0;
}

const onr_operator *onr_supported_operator(size_t index)
{
    return onnx_supported_operator(index);
}

onr_status onr_model_read_preprocessing(const onr_model *model, const char *input,
                                        onr_preprocessing **preprocessing)
{
    if (preprocessing) {
        *preprocessing = NULL;
    }
    return model && input && preprocessing ? preprocessing_read(model, input, preprocessing)
                                           : fail_for_null_argument();
}

void onr_preprocessing_release(onr_preprocessing *preprocessing)
{
    preprocessing_free(preprocessing);
}
