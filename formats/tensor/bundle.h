/* Files of named tensors: .npz and .safetensors. Opening one reads only its list of contents. */
#ifndef FORMATS_TENSOR_BUNDLE_H
#define FORMATS_TENSOR_BUNDLE_H

#include "base/arena.h"
#include "base/array.h"
#include "base/table.h"
#include "base/tensor/tensor.h"

typedef struct bundle_entry {
    const char *name;
    const void *place; /* The format's own record of where the tensor is, in the bundle's arena. */
} bundle_entry;

typedef struct bundle_format {
    bool (*matches)(const storage *file);
    /* Calls bundle_add() for each tensor. */
    onr_status (*open)(onr_bundle *bundle);
    onr_status (*read)(const onr_bundle *bundle, const void *place, onr_tensor **tensor);
    void (*close)(onr_bundle *bundle); /* NULL if there is no `reader`. */
    onr_status (*write)(const onr_tensor *const *tensors, const char *const *names, size_t count,
                        const char *path);
} bundle_format;

extern const bundle_format npz_format;
extern const bundle_format safetensors_format;

struct onr_bundle {
    const bundle_format *format;
    storage *file;
    void *reader; /* The format's own. */
    arena memory;
    ARRAY(bundle_entry *) entries;
    table by_name;
};

bool bundle_matches(const storage *file);

/* Takes its own reference to `file`. */
onr_status bundle_open(storage *file, onr_bundle **opened);

/* Copies the name and the place. Of two tensors with one name the later counts, as in NumPy. */
onr_status bundle_add(onr_bundle *bundle, const char *name, size_t length, const void *place,
                      size_t place_size);

/* Reads the tensor called `name`, or with NULL the only one. If there is no such tensor the status
 * is ONR_ERROR_ARGUMENT, and the message lists those that there are. */
onr_status bundle_read(const onr_bundle *bundle, const char *name, onr_tensor **tensor);

/* Opens, reads and closes. */
onr_status bundle_read_once(storage *file, const char *name, onr_tensor **tensor);

#endif
