/* The packed forms of a model's weights. Each is made once, whichever plans use it, and lives until
 * the last of them releases it. Threads may share a store. */
#ifndef RUNTIME_COMPILE_WEIGHTS_H
#define RUNTIME_COMPILE_WEIGHTS_H

#include <pthread.h>

#include "base/os/paged_copy.h"
#include "runtime/backend.h"

typedef struct packed_weight {
    onr_tensor *source; /* Held, so that no other weight can take its address. */
    view part;
    onr_type type; /* That was asked for. */
    /* To which the part is converted for its packer: that type, or a 16-bit one that loses nothing.
     * Which it is may change until the form is made. */
    onr_type packed_type;
    const packer *form; /* NULL for a copy on the store's device, or with no device a paged one. */
    int64_t variant;
    int users;
    bool is_pending; /* It waits for weights_pack(). */
    onr_tensor *packed;
    paged_copy *rows; /* Holds the elements of a paged copy. */
} packed_weight;

typedef struct weight_store {
    const device *device;
    pthread_mutex_t lock;
    table forms;
} weight_store;

void weight_store_initialise(weight_store *store, const device *place);

/* Every weight must have been released. */
void weight_store_finish(weight_store *store);

/* `part` is a view into `source`, and is packed as `type`. A dense form is made at once, since it
 * may be the source of another. Any other has no elements until weights_pack(). */
onr_status weight_acquire(weight_store *store, const onr_tensor *source, const view *part,
                          onr_type type, const packer *form, int64_t variant, pool *workers,
                          packed_weight **weight);

/* Makes those of these forms that have not been made. They lie in one block, in this order, so that
 * a run streams through huge pages. A failure leaves them unmade. */
onr_status weights_pack(weight_store *store, packed_weight *const *weights, size_t count,
                        pool *workers);

/* The whole of `source`, on the store's device. `was_copied` says that it was not there yet. */
onr_status weight_upload(weight_store *store, const onr_tensor *source, packed_weight **weight,
                         bool *was_copied);

/* A paged copy of `source`, which is deferred, in a store without a device. */
onr_status weight_page(weight_store *store, const onr_tensor *source, packed_weight **weight);

void weight_release(weight_store *store, packed_weight *weight);

/* Packs a view as an aligned, row-major array. */
extern const packer dense_packer;

/* The same, but it waits for weights_pack(). */
extern const packer late_dense_packer;

#endif
