/* Devices by their public names, and tensors in their memory. */
#ifndef ENGINE_DEVICES_H
#define ENGINE_DEVICES_H

#include "base/tensor/tensor.h"

/* Opens a device. The CPU is NULL. */
onr_status device_find(const char *name, const device **found);

/* As onr_tensor_borrow_on(), onr_tensor_borrow_mutable() and onr_tensor_copy_to(). */
onr_status device_borrow_tensor(const char *where, onr_type type, int rank, const int64_t *sizes,
                                const void *data, onr_tensor **tensor);
onr_status device_borrow_mutable(const char *where, onr_type type, int rank, const int64_t *sizes,
                                 void *data, onr_tensor **tensor);
onr_status device_copy_tensor(const onr_tensor *source, const char *where, onr_tensor **tensor);

#endif
