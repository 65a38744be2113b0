/* Safetensors files that say what they are, and show any damage: checkpoints and adapters.
 * docs/reference/formats.md has the format. */
#ifndef FORMATS_TENSOR_SEALED_H
#define FORMATS_TENSOR_SEALED_H

#include <jansson.h>

#include "formats/tensor/bundle.h"

typedef struct sealed_kind {
    const char *format; /* As the file spells it. */
    const char *noun;   /* For messages: "a checkpoint". */
    int version;        /* Is written, and is the newest that is read. */
} sealed_kind;

/* A file that is being put together. Zeroed, it is empty. Its first failure sticks. */
typedef struct sealed_writer {
    ARRAY(const char *) names;
    ARRAY(onr_tensor *) tensors;
    arena memory;
    onr_status status;
} sealed_writer;

/* Copies the name, and keeps a reference to the tensor or, if that is on a device, a copy. */
void sealed_add(sealed_writer *writer, const char *name, const onr_tensor *tensor);

/* Frees the writer, and takes over `facts`, for which NULL means that memory ran out. */
onr_status sealed_write(sealed_writer *writer, const sealed_kind *kind, json_t *facts,
                        const char *path);

/* After success both results are the caller's. Errors name the path. */
onr_status sealed_open(const char *path, const sealed_kind *kind, onr_bundle **tensors,
                       json_t **facts);

#endif
