/* Memory that the host cannot address, such as a GPU's. A device lives as long as the process, and
 * any thread may use it. Wherever one is expected, NULL stands for the host. */
#ifndef BASE_TENSOR_DEVICE_H
#define BASE_TENSOR_DEVICE_H

#include "onnxrun.h"

/* Of what a device allocates. Its libraries are fastest with operands that start on a multiple. */
enum {
    DEVICE_ALIGNMENT = 256
};

/* Each function has finished its work when it returns, and no size is zero. */
typedef struct device device;
struct device {
    const char *name; /* As "cuda:0". */
    onr_status (*allocate)(const device *self, size_t size, void **bytes);
    void (*free)(const device *self, void *bytes);
    onr_status (*clear)(const device *self, void *bytes, size_t size);
    onr_status (*upload)(const device *self, void *target, const void *source, size_t size);
    onr_status (*download)(const device *self, void *target, const void *source, size_t size);

    /* Copies `count` runs of `size` bytes within the device. Pitches run from start to start. */
    onr_status (*copy_runs)(const device *self, void *target, size_t target_pitch,
                            const void *source, size_t source_pitch, size_t size, size_t count);

    /* Fails unless all of a caller's span is memory of this device. */
    onr_status (*check)(const device *self, const void *bytes, size_t size);
};

static inline const char *device_name(const device *place)
{
    return place ? place->name : "cpu";
}

#endif
