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
typedef struct model_draft {
    const onnx_model *base;
    Onnx__ModelProto *proto;
    rewritten_model outline;
    arena memory; /* Holds the message, and all that is added to it. */
    table names;  /* Of the main graph's tensors, as they are now. */
    onr_status status;
} model_draft;

/* `tensors` is as for onnx_model_save(), and must outlive the draft. */
void draft_open(model_draft *d, const onnx_model *base, const onr_tensor *const *tensors);

/* Frees the draft, and returns its status. */
onr_status draft_close(model_draft *d);

/* Loads it as a model, and frees it either way. */
onr_status draft_finish(model_draft *d, onnx_model **model);

/* Text that lasts as long as the draft, or "" after a failure. */
char *draft_text(model_draft *d, const char *format, ...) PRINTF_LIKE(2, 3);

/* A name for a new tensor: `wanted`, or if that is taken, with "new_" before it. */
char *draft_name(model_draft *d, const char *wanted);

/* Appends a node of one output, which is called `output`, and returns that name. `second` may be
 * NULL. */
char *draft_node(model_draft *d, const char *operator_name, const char *first, const char *second,
                 char *output);

/* Gives the latest node an integer, or with a count above zero a list of them. */
void draft_attribute(model_draft *d, const char *name, size_t count, const int64_t *integers);

/* Adds an initializer, with a copy of the elements, and returns its name. */
char *draft_initializer(model_draft *d, char *name, onr_type type, int rank, const int64_t *sizes,
                        const void *elements);

/* Moves the nodes from `first` on to just after node `place`. */
void draft_move_nodes(model_draft *d, size_t first, size_t place);

/* Removes the nodes and initializers that the base does not need for this tensor, with their
 * value_info, and the outputs. */
void draft_keep_only(model_draft *d, const char *tensor);

/* Makes a float32 tensor the only output. A size of -1 is dynamic, and is called by its name. */
void draft_set_output(model_draft *d, char *name, int rank, const int64_t *sizes,
                      const char *const *size_names);

/* NULL removes the key. */
void draft_set_metadata(model_draft *d, const char *key, const char *string);

#endif
