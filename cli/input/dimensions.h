/* Values for a model's dynamic dimensions: from --dim, from the files given, or assumed. A
 * dimension with no name is called INPUT:AXIS, as in "x:0". All is scratch. */
#ifndef CLI_INPUT_DIMENSIONS_H
#define CLI_INPUT_DIMENSIONS_H

#include "cli/input/ports.h"

typedef enum dimension_source {
    DIMENSION_FROM_FLAG,
    DIMENSION_FROM_FILE,
    DIMENSION_ASSUMED
} dimension_source;

typedef struct dimension {
    const char *name;
    int64_t size;
    dimension_source source;
} dimension;

typedef struct dimension_list {
    dimension *items;
    size_t count;
} dimension_list;

/* Those of the inputs, each once. */
text_list dimension_names(const port_list *inputs);

/* Whether each argument is NAME=N with one of `names`, or with any name if that is NULL. `owner`
 * says whose they are, as in "the model's". */
bool dimensions_check(const text_list *arguments, const text_list *names, const char *owner);

/* The arguments that set one of `names`. */
text_list dimensions_keep(const text_list *arguments, const text_list *names);

/* Reads each NAME=N, which must name a dimension of the inputs. */
bool dimensions_parse(dimension_list *known, const text_list *arguments, const port_list *inputs);

/* Takes the sizes of an input's tensor, and fails if they contradict a --dim. */
bool dimensions_learn(dimension_list *known, const slot *input);

/* The size of an axis, fixed or dynamic, or -1 if it isn't known. */
int64_t dimensions_find(const dimension_list *known, const onr_port *port, int axis);

/* The sizes of --dim, as onr_model_make_inputs() takes them. */
typedef struct size_request {
    text_list names;
    int64_t *sizes;
} size_request;

size_request dimensions_request(const dimension_list *known, bool wants_one_row);

/* Takes the sizes of a made-up tensor that were not known. */
void dimensions_note_assumed(dimension_list *known, const slot *input);

/* "batch=1, sequence=1" for those that were assumed, or "". */
const char *assumed_dimensions_text(const dimension_list *known);

#endif
