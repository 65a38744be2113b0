/* A model as a protobuf message that can be edited, and then loaded as another model.
 *
 * The weights are not in the message. Each is a piece of "external data" whose location is its
 * index in a list, and the new model borrows it from there, so the two models share their weights.
 */
#ifndef ONNX_WRITE_EDITOR_H
#define ONNX_WRITE_EDITOR_H

#include "onnx/load/wire.h"
#include "onnx/write/splice.h"

/* Its first failure sticks, and later calls do nothing. */
typedef struct model_editor {
    const onnx_model *base;
    Onnx__ModelProto *proto;
    rewritten_model outline;
    arena memory; /* Holds the message, and all that is added to it. */
    table names;  /* Of the main graph's tensors, as they are now. */
    onr_status status;
} model_editor;

/* `tensors` is as for onnx_model_save(), and must outlive the draft. */
void editor_open(model_editor *d, const onnx_model *base, const onr_tensor *const *tensors);

/* Frees the draft, and returns its status. */
onr_status editor_close(model_editor *d);

/* Loads it as a model, and frees it either way. */
onr_status editor_finish(model_editor *d, onnx_model **model);

/* Text that lasts as long as the draft, or "" after a failure. */
char *editor_text(model_editor *d, const char *format, ...) PRINTF_LIKE(2, 3);

/* A name for a new tensor: `wanted`, or if that is taken, with "new_" before it. */
char *editor_name(model_editor *d, const char *wanted);

/* Appends a node of one output, which is called `output`, and returns that name. `second` may be
 * NULL. */
char *editor_node(model_editor *d, const char *operator_name, const char *first, const char *second,
                  char *output);

/* Gives the latest node an integer, or with a count above zero a list of them. */
void editor_attribute(model_editor *d, const char *name, size_t count, const int64_t *integers);

/* Adds an initializer, with a copy of the elements, and returns its name. */
char *editor_initializer(model_editor *d, char *name, onr_type type, int rank, const int64_t *sizes,
                         const void *elements);

/* Moves the nodes from `first` on to just after node `place`. */
void editor_move_nodes(model_editor *d, size_t first, size_t place);

/* Removes the nodes and initializers that the base does not need for this tensor, with their
 * value_info, and the outputs. */
void editor_keep_only(model_editor *d, const char *tensor);

/* Makes a float32 tensor the only output. A size of -1 is dynamic, and is called by its name. */
void editor_set_output(model_editor *d, char *name, int rank, const int64_t *sizes,
                       const char *const *size_names);

/* NULL removes the key. */
void editor_set_metadata(model_editor *d, const char *key, const char *string);

#endif
