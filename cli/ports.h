/* A model's inputs, or its outputs, each with room for the tensor that a file gives it. */
#ifndef CLI_PORTS_H
#define CLI_PORTS_H

#include "cli/scratch.h"
#include "onnxrun.h"

typedef struct slot {
    const onr_port *port;
    const char *path;   /* NULL if no file was given. */
    onr_tensor *tensor; /* Owned. NULL for a picture that is still to be read. */
} slot;

typedef struct port_list {
    const char *noun;
    slot *slots; /* Scratch. */
    size_t count;
} port_list;

port_list model_inputs(const onr_model *model);
port_list model_outputs(const onr_model *model);

/* Releases the tensors. */
void ports_release(port_list *ports);

/* `the model has 2 inputs: "x" (float32 [2]), "y" (int64 [])`. */
const char *ports_text(const port_list *ports);

/* Reads files into empty slots. A file goes to the port named before its "=" if `has_names`, or
 * else to the port that its tensor names; the rest take the free ports in order. With
 * `has_names`, the arrays of a whole archive go to the ports of their names. */
bool ports_load(port_list *ports, const text_list *files, bool has_names);

/* The same for the files of a folder that are called "input_N.pb", or "output_N.pb". */
bool ports_load_folder(port_list *ports, const char *folder);

/* Fails, naming them all, if ports that have no default have no tensor. */
bool ports_check_filled(const port_list *ports, const char *advice);

bool may_be_left_out(const onr_port *port);

#endif
