/* A model's inputs, or its outputs, each with a slot for the tensor that a file gives it. */
#ifndef CLI_INPUT_PORTS_H
#define CLI_INPUT_PORTS_H

#include "cli/scratch.h"
#include "onnxrun.h"

typedef struct slot {
    const onr_port *port;
    const char *path;   /* NULL if no file was given. */
    onr_tensor *tensor; /* Owned. NULL for what is still to be read. */
    onr_csv *csv;       /* Owned. */
    text_list columns;  /* The names of the CSV columns that the tensor was read from. Scratch. */
    struct input_preprocessing *prepared; /* Scratch. NULL for what is fed as it is. */
} slot;

void slot_release(slot *place);

typedef struct port_list {
    const char *noun;
    slot *slots; /* Scratch. */
    size_t count;
    bool holds_samples; /* For training: any number of them, whatever the batch size. */
} port_list;

port_list model_inputs(const onr_model *model);
port_list model_outputs(const onr_model *model);

/* Releases the tensors. */
void ports_release(port_list *ports);

/* `the model has 2 inputs: "x" (float32 [2]), "y" (int64 [])`. */
const char *ports_text(const port_list *ports);

/* An empty slot of that name if there is one, since a model may list an output twice. */
slot *ports_find(const port_list *ports, const char *name);

/* Moves the file to its own port or else to the one that its tensor names, if there is either. */
bool ports_place_by_name(port_list *ports, slot *file);

/* Leaves in `file` what it has not placed by name. `in_order` is its port by position, or NULL. */
typedef bool slot_reader(port_list *ports, const char *path, const onr_port *in_order,
                         const void *context, slot *file);

/* Reads each file. Those that are left take the free ports in order. */
bool ports_fill(port_list *ports, const text_list *files, slot_reader *read, const void *context);

/* The same for stored tensors and containers. */
bool ports_load_files(port_list *ports, const text_list *paths);

/* The same for the files of a folder that are called "input_N.pb", or "output_N.pb". */
bool ports_load_folder(port_list *ports, const char *folder);

/* Fails, naming them all, if ports that have no default have no tensor. */
bool ports_check_filled(const port_list *ports, const char *advice);

bool may_be_left_out(const onr_port *port);

#endif
