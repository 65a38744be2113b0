/* Compiled kernels, kept between processes. An entry holds its whole key and a checksum, so one
 * that is damaged or belongs to another key is a miss. The cache is only ever a saving: nothing
 * here fails. */
#ifndef CUDA_JIT_DISK_CACHE_H
#define CUDA_JIT_DISK_CACHE_H

#include "base/tensor/storage.h"
#include "base/text.h"

/* The image, for storage_release(), or NULL. */
storage *disk_cache_read(const text *key);

void disk_cache_write(const text *key, const storage *image);

#endif
