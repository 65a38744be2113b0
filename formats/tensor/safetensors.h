/* What .safetensors files have that other bundles don't: metadata, an object of strings. */
#ifndef FORMATS_TENSOR_SAFETENSORS_H
#define FORMATS_TENSOR_SAFETENSORS_H

#include <jansson.h>

#include "formats/tensor/bundle.h"

/* The bundle's own, or NULL if it has none. */
const json_t *safetensors_metadata(const onr_bundle *bundle);

/* By file_write_durably(). */
onr_status safetensors_write_durably(const onr_tensor *const *tensors, const char *const *names,
                                     size_t count, json_t *metadata, const char *path);

#endif
