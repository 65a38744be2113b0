#include "tests/train/model_builder.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/table.h"
#include "base/tensor/tensor.h"
#include "base/tensor/types.h"

/* ---- Protobuf's wire format; the field numbers below are those of onnx.proto ---- */

static void put_varint(text *out, uint64_t number)
{
    do {
        unsigned char byte = (number & 127) | (number > 127 ? 128 : 0);
        text_append(out, &byte, 1);
        number >>= 7;
    } while (number);
}

static void put_number(text *out, int field, int64_t number)
{
    put_varint(out, (uint64_t)field << 3);
    put_varint(out, (uint64_t)number);
}

static void put_bytes(text *out, int field, const void *bytes, size_t size)
{
    put_varint(out, (uint64_t)field << 3 | 2);
    put_varint(out, size);
    text_append(out, bytes, size);
}

static void put_string(text *out, int field, const char *string)
{
    put_bytes(out, field, string, strlen(string));
}

/* Frees the message. */
static void put_message(text *out, int field, text *message)
{
    put_bytes(out, field, text_string(message), message->bytes.count);
    text_free(message);
}

static const char *next_word(const char *word)
{
    word += strcspn(word, " ");
    return word + strspn(word, " ");
}

/* ---- Models ---- */

void builder_add_input(model_builder *model, const char *name, onr_type type, const char *sizes)
{
    text axes = {0};
    for (const char *word = sizes; *word; word = next_word(word)) {
        text axis = {0};
        if (isdigit((unsigned char)*word)) {
            put_number(&axis, 1, strtoll(word, NULL, 10));
        } else {
            put_bytes(&axis, 2, word, strcspn(word, " "));
        }
        put_message(&axes, 1, &axis);
    }
    text tensor_type = {0};
    put_number(&tensor_type, 1, type);
    put_message(&tensor_type, 2, &axes);
    text any_type = {0};
    put_message(&any_type, 1, &tensor_type);
    text port = {0};
    put_string(&port, 1, name);
    put_message(&port, 2, &any_type);
    put_message(&model->graph, 11, &port);
}

void builder_add_output(model_builder *model, const char *name)
{
    text port = {0};
    put_string(&port, 1, name);
    put_message(&model->graph, 12, &port);
}

void builder_add_weight(model_builder *model, const char *name, onr_tensor *tensor)
{
    text weight = {0};
    for (int axis = 0; axis < tensor->rank; axis++) {
        put_number(&weight, 1, tensor->shape[axis]);
    }
    put_number(&weight, 2, tensor->type);
    put_string(&weight, 8, name);
    put_bytes(&weight, 9, tensor->data, tensor_bytes(tensor));
    put_message(&model->graph, 5, &weight);
    onr_tensor_release(tensor);
}

void builder_add_node(model_builder *model, const char *operator_name, const char *inputs,
                      const char *outputs)
{
    text node = {0};
    for (const char *word = inputs; *word; word = next_word(word)) {
        put_bytes(&node, 1, word, strcspn(word, "- "));
    }
    for (const char *word = outputs; *word; word = next_word(word)) {
        put_bytes(&node, 2, word, strcspn(word, "- "));
    }
    const char *separator = strstr(operator_name, "::");
    if (separator) {
        put_bytes(&node, 7, operator_name, (size_t)(separator - operator_name));
        operator_name = separator + 2;
    }
    put_string(&node, 3, operator_name);
    put_string(&node, 4, operator_name);
    if (model->attributes.bytes.count > 0) {
        text_append(&node, model->attributes.bytes.items, model->attributes.bytes.count);
        text_free(&model->attributes);
    }
    put_message(&model->graph, 1, &node);
}

/* Frees the attribute, which has its value. */
static void add_attribute(model_builder *model, const char *name, int type, text *attribute)
{
    put_string(attribute, 1, name);
    put_number(attribute, 20, type);
    put_message(&model->attributes, 5, attribute);
}

void builder_set_integer(model_builder *model, const char *name, int64_t integer)
{
    text attribute = {0};
    put_number(&attribute, 3, integer);
    add_attribute(model, name, 2, &attribute);
}

void builder_set_reference(model_builder *model, const char *name, const char *reference)
{
    text attribute = {0};
    put_string(&attribute, 21, reference);
    add_attribute(model, name, 2, &attribute);
}

void builder_set_graph(model_builder *model, const char *name, model_builder *body)
{
    text attribute = {0};
    put_message(&attribute, 6, &body->graph);
    add_attribute(model, name, 5, &attribute);
}

void builder_add_function(model_builder *model, const char *name, model_builder *body)
{
    /* A node is field 1 of a graph, and field 7 of a function. */
    text function = body->graph;
    function.bytes.items[0] = 7 << 3 | 2;
    put_string(&function, 1, name);
    put_string(&function, 4, "x");
    put_string(&function, 5, "y");
    put_string(&function, 6, "k");
    put_string(&function, 10, "local");
    put_message(&model->functions, 25, &function);
}

onr_model *builder_load_model(model_builder *model, const onr_options *options)
{
    text opset = {0};
    text file = model->functions;
    put_number(&opset, 2, 20);
    put_number(&file, 1, 9);
    put_message(&file, 7, &model->graph);
    put_message(&file, 8, &opset);
    onr_model *loaded = NULL;
    REQUIRE_OK(onr_model_load_memory(file.bytes.items, file.bytes.count, options, &loaded));
    text_free(&file);
    return loaded;
}

onr_trainer *builder_create_trainer(model_builder *model, const onr_options *options)
{
    onr_model *loaded = builder_load_model(model, options);
    onr_trainer *trainer = NULL;
    REQUIRE_OK(onr_trainer_create(loaded, &trainer));
    onr_model_release(loaded);
    return trainer;
}

/* ---- Tensors ---- */

double noise(int64_t index)
{
    return (double)(hash_word(hash_word(1, (uint64_t)index), 0) % 129) / 64 - 1;
}

onr_tensor *tensor_of(onr_type type, const char *sizes, const double *elements)
{
    int64_t shape[MAX_RANK] = {0};
    int rank = 0;
    for (const char *word = sizes; *word; word = next_word(word)) {
        shape[rank++] = strtoll(word, NULL, 10);
    }
    onr_tensor *tensor = NULL;
    REQUIRE_OK(onr_tensor_create(type, rank, shape, &tensor));
    for (int64_t i = 0; i < tensor->count; i++) {
        double element = elements ? elements[i] : noise(i + 1000 * tensor->count);
        store_doubles(type, (char *)tensor->data + (size_t)i * onr_type_size(type), 1, 1, &element);
    }
    return tensor;
}

onr_dataset *dataset_of(onr_tensor *inputs, onr_tensor *target)
{
    onr_dataset *data = NULL;
    REQUIRE_OK(onr_dataset_create(&data));
    REQUIRE_OK(onr_dataset_set_input(data, "x", inputs));
    if (target) {
        REQUIRE_OK(onr_dataset_set_target(data, target));
    }
    onr_tensor_release(inputs);
    onr_tensor_release(target);
    return data;
}

int64_t read_weight(onr_trainer *trainer, const char *name, double *elements)
{
    for (size_t index = 0;; index++) {
        const onr_parameter *p = onr_trainer_parameter(trainer, index);
        REQUIRE(p != NULL);
        if (strcmp(p->name, name) == 0) {
            onr_tensor *weight = NULL;
            REQUIRE_OK(onr_trainer_read_parameter(trainer, index, &weight));
            load_doubles(weight->type, weight->data, 1, weight->count, elements);
            onr_tensor_release(weight);
            return p->count;
        }
    }
}

uint64_t hash_weights(onr_trainer *trainer)
{
    uint64_t hash = 0;
    for (size_t index = 0; onr_trainer_parameter(trainer, index); index++) {
        onr_tensor *weight = NULL;
        REQUIRE_OK(onr_trainer_read_parameter(trainer, index, &weight));
        hash = hash_bytes(hash, weight->data, tensor_bytes(weight));
        onr_tensor_release(weight);
    }
    return hash;
}
