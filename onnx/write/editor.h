/* Edits the main graph of a copy of a model, and loads the result as another model, which shares
 * the base's weights. Protobuf stays behind this header.
 *
 * An editor's first failure is sticky: later calls do nothing, and editor_finish() returns it. All
 * that it returns lives until it is closed. It borrows the strings that it is given. */
#ifndef ONNX_WRITE_EDITOR_H
#define ONNX_WRITE_EDITOR_H

#include "onnx/weights/weights.h"

typedef struct model_editor model_editor;

/* `tensors` is as for onnx_model_save(), and must outlive the editor. A failure sets NULL. */
onr_status editor_open(const onnx_model *base, const onr_tensor *const *tensors,
                       model_editor **opened);

/* Frees the editor, and returns its status. */
onr_status editor_close(model_editor *editor);

/* Loads the edited model, and frees the editor either way. */
onr_status editor_finish(model_editor *editor, onnx_model **model);

bool editor_is_valid(const model_editor *editor);

/* Makes the caller's own failure the editor's, unless it has one. Returns editor_is_valid(). */
bool editor_check(model_editor *editor, onr_status status);

/* The inputs, outputs and opsets of the model before any edit. */
const onnx_summary *editor_base_summary(const model_editor *editor);

/* Formats a string, which is "" after a failure. */
const char *editor_text(model_editor *editor, const char *format, ...) PRINTF_LIKE(2, 3);

/* Reserves a name for a new tensor: `wanted`, with "new_" before it as often as it is taken. */
const char *editor_unique_name(model_editor *editor, const char *wanted);

/* ---- Reading the graph ---- */

/* A text that the file leaves out is "". */
typedef struct edited_node {
    const char *name;
    const char *operator_name;
    const char *scopes; /* The metadata "namespace", in which PyTorch lists the node's modules. */
    size_t input_count;
    const char *const *inputs;
    size_t output_count;
    const char *const *outputs;
    void *message; /* The editor's own. */
} edited_node;

typedef struct edited_tensor {
    const char *name;
    const edited_node *producer;    /* The node whose first output it is, or NULL. */
    const edited_node *last_reader; /* Or NULL. Subgraphs count here and in the next. */
    int read_count;

    bool is_initializer;
    /* Of an initializer, and otherwise zero. */
    onr_type type;
    size_t rank;
    const int64_t *shape;
} edited_tensor;

size_t editor_node_count(const model_editor *editor);

/* Indexes the graph as it is now, and returns its editor_node_count() nodes in order, or NULL after
 * a failure. Nodes and tensors that are added later are not in the index. */
const edited_node *editor_index_graph(model_editor *editor);

/* NULL if the index has no such tensor. */
const edited_tensor *editor_find_tensor(const model_editor *editor, const char *name);

/* Attributes by name. A list that is absent has a count of 0. */
int64_t edited_node_integer(const edited_node *n, const char *name, int64_t fallback);
float edited_node_float(const edited_node *n, const char *name, float fallback);
const int64_t *edited_node_integers(const edited_node *n, const char *name, size_t *count);

/* ---- Adding ---- */

/* New nodes go at the end of the graph until this is called, and then follow `n` in order, or
 * with NULL come first. */
void editor_insert_after(model_editor *editor, const edited_node *n);

/* Adds a node of one output, and returns `output`, which names both. `second` may be NULL. */
const char *editor_add_node(model_editor *editor, const char *operator_name, const char *first,
                            const char *second, const char *output);

/* These change the node that was added last. A count of 0 gives it one integer, and not a list. */
void editor_add_attribute(model_editor *editor, const char *name, size_t count,
                          const int64_t *integers);
void editor_add_floats(model_editor *editor, const char *name, size_t count, const float *floats);
void editor_copy_attribute(model_editor *editor, const edited_node *from, const char *name);
void editor_add_input(model_editor *editor, const char *name);
void editor_set_node_name(model_editor *editor, const char *name);

/* The model imports version 1 of the domain, unless it has another. */
void editor_set_domain(model_editor *editor, const char *domain);

/* Adds a Cast whose output has a unique name made from `name`, or returns x if the types agree. */
const char *editor_add_cast(model_editor *editor, const char *x, onr_type from, onr_type to,
                            const char *name);

/* Adds an initializer with a copy of the elements, and returns `name`. */
const char *editor_add_initializer(model_editor *editor, const char *name, onr_type type, int rank,
                                   const int64_t *sizes, const void *elements);

/* The same for a floating-point weight, which the finished model lists with `is_added` set, and
 * with this `is_for_transposed`. */
void editor_add_weight(model_editor *editor, const char *name, const onr_tensor *values,
                       bool is_for_transposed);

/* ---- Changing and removing ---- */

/* Renames a node's first output. Its readers keep the old name, for a new node to produce. */
void editor_rename_output(model_editor *editor, const edited_node *n, const char *name);

/* Makes all nodes that read one tensor, those of subgraphs too, read the other. */
void editor_rename_reads(model_editor *editor, const char *old_name, const char *name);

/* Makes a node an Identity of this tensor. */
void editor_make_identity(model_editor *editor, const edited_node *n, const char *x);

/* Its readers stay, for another of that name or for a new node. */
void editor_remove_initializer(model_editor *editor, const char *name);

/* The base's initializer of that name, unless it is an input too; or NULL. Its elements may not be
 * aligned. */
const onr_tensor *editor_base_initializer(const model_editor *editor, const char *name);

/* Removes the graph's outputs, and the nodes and initializers that the base does not need for this
 * tensor, with their value_info. It must come before any addition. */
void editor_keep_only(model_editor *editor, const char *tensor);

/* Makes a float32 tensor the only output. A size of -1 is dynamic, and is called by its name. */
void editor_set_output(model_editor *editor, const char *name, int rank, const int64_t *sizes,
                       const char *const *size_names);

/* A NULL string removes the key. */
void editor_set_metadata(model_editor *editor, const char *key, const char *string);

#endif
