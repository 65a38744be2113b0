/* One stored run of a model: a test_data_set_N folder, or a test_data_N.npz file of the old layout.
 */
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

/* As onr_context_find_divergence_from_stored(), with the set's intermediate tensors. */
bool data_set_find_divergence(const data_set *set, onr_context *context, const char *wrong_output,
                              const onr_tolerance *allowed, onr_divergence **divergence);

#endif
