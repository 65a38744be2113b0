/* Small ONNX models and datasets, written out in a few calls. Any failure ends the test.
 *
 * Lists of names are separated by spaces. Shapes are text such as "n 3 4", where a word is a
 * dynamic size. */
#ifndef TESTS_TRAIN_MODEL_BUILDER_H
#define TESTS_TRAIN_MODEL_BUILDER_H

#include "base/text.h"
#include "tests/harness.h"

/* A zeroed builder is an empty graph. */
typedef struct model_builder {
    text graph;
    text attributes; /* Of the next node. */
    text functions;
} model_builder;

void builder_add_input(model_builder *model, const char *name, onr_type type, const char *sizes);
void builder_add_output(model_builder *model, const char *name);

/* Takes over the tensor. */
void builder_add_weight(model_builder *model, const char *name, onr_tensor *tensor);

/* Named after its operator, which may begin with a domain and "::". A "-" is left out. */
void builder_add_node(model_builder *model, const char *operator_name, const char *inputs,
                      const char *outputs);

/* Each gives the next node an attribute. The second is an integer of the enclosing function's, and
 * the last frees `body`. */
void builder_set_integer(model_builder *model, const char *name, int64_t integer);
void builder_set_reference(model_builder *model, const char *name, const char *reference);
void builder_set_graph(model_builder *model, const char *name, model_builder *body);

/* A function of the domain "local", from "x" to "y" and with an attribute "k". It frees `body`,
 * which has one node and nothing else. */
void builder_add_function(model_builder *model, const char *name, model_builder *body);

/* Frees the builder. `options` may be NULL. */
onr_model *builder_load_model(model_builder *model, const onr_options *options);

/* The same, and the trainer alone holds the model. */
onr_trainer *builder_create_trainer(model_builder *model, const onr_options *options);

/* `elements` may be NULL for values of noise(). */
onr_tensor *tensor_of(onr_type type, const char *sizes, const double *elements);

/* Irregular multiples of 1/64 in [-1, 1], which every floating type holds exactly. */
double noise(int64_t index);

/* Takes over both. `inputs` are those of "x", and `target` may be NULL. */
onr_dataset *dataset_of(onr_tensor *inputs, onr_tensor *target);

/* Copies the present elements of a weight, and returns their count. */
int64_t read_weight(onr_trainer *trainer, const char *name, double *elements);

/* Of the bits of all the weights. */
uint64_t hash_weights(onr_trainer *trainer);

#endif
