/* One stored run of a model: a test_data_set_N folder, or a test_data_N.npz file of old. */
#ifndef CLI_VALIDATE_DATA_SET_H
#define CLI_VALIDATE_DATA_SET_H

#include "cli/input/ports.h"

/* Where a tensor from inside the model is stored. It is read only when it is compared. */
typedef struct stored_tensor {
    const char *name;
    const char *path;
    const onr_bundle *bundle; /* NULL if the file holds it alone. */
    const char *member;
} stored_tensor;

/* A zeroed set can be released. */
typedef struct data_set {
    port_list inputs;
    port_list expected;
    stored_tensor *intermediates; /* In the order of their names. */
    size_t intermediate_count;
    onr_bundle **bundles;
    size_t bundle_count;
} data_set;

/* Without `wants_results` it reads the inputs alone. */
bool data_set_load(const char *path, const onr_model *model, bool wants_results, data_set *set);
void data_set_release(data_set *set);

/* NULL if that tensor is not stored. */
const stored_tensor *data_set_find(const data_set *set, const char *name);
bool stored_tensor_read(const stored_tensor *stored, onr_tensor **tensor);

#endif
