#include <inttypes.h>
#include <string.h>

#include "base/arithmetic.h"
#include "onnx/load/foreign_file.h"
#include "onnx/load/loader.h"
#include "onnx/trace/custom_operators.h"

enum {
    FIRST_IR_WITH_OPSETS = 3,
    OBSTACLES_NAMED = 3
};

const char *keep_string(loader *l, const char *string)
{
    return string ? arena_copy_string(&l->model->memory, string, strlen(string)) : "";
}

onr_status tolerate_unsupported(loader *l, onr_status status)
{
    if (status != ONR_ERROR_UNSUPPORTED) {
        return status;
    }
    if (l->obstacle_count <= OBSTACLES_NAMED) {
        text_print(&l->obstacles, "%s%s", l->obstacle_count ? "; " : "",
                   l->obstacle_count < OBSTACLES_NAMED ? onr_last_error() : "and more");
        l->obstacle_count++;
    }
    return ONR_OK;
}

static onr_status load_description(loader *l, const Onnx__ModelProto *proto)
{
    onnx_summary *summary = &l->model->summary;
    onr_model_facts *facts = &summary->facts;
    *facts = (onr_model_facts){.ir_version = proto->ir_version,
                               .producer = keep_string(l, proto->producer_name),
                               .producer_version = keep_string(l, proto->producer_version),
                               .graph_name = keep_string(l, proto->graph->name),
                               .isa = "",
                               .domain = keep_string(l, proto->domain),
                               .model_version = proto->model_version,
                               .description = keep_string(l, proto->doc_string),
                               .graph_description = keep_string(l, proto->graph->doc_string)};
    onr_metadata *pairs = arena_allocate(&l->model->memory, proto->n_metadata_props, sizeof *pairs);
    bool is_whole = pairs && facts->producer && facts->producer_version && facts->graph_name &&
                    facts->domain && facts->description && facts->graph_description;
    for (size_t i = 0; is_whole && i < proto->n_metadata_props; i++) {
        pairs[i] = (onr_metadata){keep_string(l, proto->metadata_props[i]->key),
                                  keep_string(l, proto->metadata_props[i]->value)};
        is_whole = pairs[i].key && pairs[i].value;
    }
    summary->metadata = pairs;
    summary->metadata_count = proto->n_metadata_props;
    return is_whole ? ONR_OK : fail_memory();
}

static onr_status load_versions(loader *l, const Onnx__ModelProto *proto)
{
    if (proto->ir_version < 1) {
        return fail(ONR_ERROR_FORMAT, "the model states no valid IR version");
    }
    if (proto->ir_version > ONNX__VERSION__IR_VERSION) {
        return fail(ONR_ERROR_UNSUPPORTED,
                    "IR version %" PRId64 " is newer than the latest that is supported, %d",
                    proto->ir_version, ONNX__VERSION__IR_VERSION);
    }
    /* The imports follow the graph in a file, so they are what a clean cut loses. */
    if (proto->n_opset_import == 0 && proto->ir_version >= FIRST_IR_WITH_OPSETS) {
        return fail(ONR_ERROR_FORMAT, "the model imports no opset; the file may be truncated");
    }
    Onnx__OperatorSetIdProto first = ONNX__OPERATOR_SET_ID_PROTO__INIT;
    first.version = 1;
    Onnx__OperatorSetIdProto *implied = &first;
    onnx_summary *summary = &l->model->summary;
    summary->opset_count = (size_t)larger((int64_t)proto->n_opset_import, 1);
    return load_opsets(l, proto->n_opset_import ? proto->opset_import : &implied,
                       summary->opset_count, &l->opsets, &summary->opsets);
}

static onr_status explain_failure(onr_status status, const storage *file)
{
    unsigned char head[FOREIGN_FILE_SAMPLE_BYTES];
    const storage sample = {.bytes = head,
                            .size = file->size < sizeof head ? file->size : sizeof head};
    const onr_status reading = storage_read(file, file->bytes, sample.size, head);
    return reading == ONR_OK ? foreign_file_explain(status, &sample, "an ONNX model") : reading;
}

static onr_status load(loader *l)
{
    ProtobufCMessage *message = NULL;
    onr_status status = wire_decode(l->file, &onnx__model_proto__descriptor, &l->scratch, &message);
    const Onnx__ModelProto *proto = (const Onnx__ModelProto *)message;
    if (status == ONR_OK && !proto->graph) {
        status =
            fail(ONR_ERROR_FORMAT, "the file has no graph: it is truncated, or is not a model");
    }
    if (status != ONR_OK) {
        return explain_failure(status, l->file);
    }
    status = load_versions(l, proto);
    if (status == ONR_OK) {
        status = load_description(l, proto);
    }
    if (status == ONR_OK) {
        status = load_main_graph(l, proto);
    }
    if (status == ONR_OK) {
        status = load_inputs(l, proto->graph);
    }
    if (status == ONR_OK) {
        status = load_outputs(l, proto->graph);
    }
    if (status == ONR_OK) {
        onnx_summary *summary = &l->model->summary;
        status = external_data_list_paths(&l->external, &l->model->memory, &summary->data_files,
                                          &summary->data_file_count);
    }
    return status == ONR_OK ? list_operators(l) : status;
}

onr_status onnx_model_load(storage *bytes, data_source external, custom_operators *custom,
                           onnx_model **model)
{
    *model = memory_allocate(1, sizeof **model);
    if (!*model) {
        return fail_memory();
    }
    (*model)->file = storage_retain(bytes);
    (*model)->custom = custom_operators_retain(custom);
    loader l = {.model = *model, .file = bytes, .external = {.source = external}};
    onr_status status = load(&l);
    external_data_free(&l.external);
    table_free(&l.opsets);
    table_free(&l.functions);
    table_free(&l.operators);
    text_free(&l.obstacles);
    arena_free(&l.scratch);
    if (status != ONR_OK) {
        onnx_model_free(*model);
        *model = NULL;
    }
    return status;
}

onr_status onnx_model_detach(const onnx_model *model)
{
    onr_status status = storage_detach(model->file);
    for (size_t i = 0; status == ONR_OK && i < model->tensors.count; i++) {
        status = storage_detach(model->tensors.items[i].tensor->storage);
    }
    return status;
}

void onnx_model_free(onnx_model *model)
{
    if (!model) {
        return;
    }
    for (size_t i = 0; i < model->tensors.count; i++) {
        onr_tensor_release(model->tensors.items[i].tensor);
    }
    array_free(&model->tensors);
    array_free(&model->weights);
    array_free(&model->weight_places);
    storage_release(model->file);
    custom_operators_release(model->custom);
    node_list_free(model->node_list);
    table_free(&model->names);
    arena_free(&model->memory);
    memory_free(model);
}

const onnx_summary *onnx_model_summary(const onnx_model *model)
{
    return &model->summary;
}

const onnx_weight *onnx_model_weights(const onnx_model *model, size_t *count)
{
    *count = model->weights.count;
    return model->weights.items;
}

onr_status onnx_model_check_supported(const onnx_model *model)
{
    return model->unsupported ? fail(ONR_ERROR_UNSUPPORTED, "%s", model->unsupported) : ONR_OK;
}

const char *onnx_model_tensor_name(const onnx_model *model, const char *name)
{
    const named_slot *entry = table_find_name(&model->names, name);
    return entry ? entry->name : NULL;
}
