/* Reads gzip, so that any file of the library may be compressed. */
#ifndef FORMATS_GZIP_H
#define FORMATS_GZIP_H

#include "base/tensor/storage.h"

/* If *bytes is gzip, releases it and puts the inflated bytes, of all its members, in its place.
 * Other bytes, and any that fail, stay as they are. */
onr_status gzip_unwrap(storage **bytes);

/* Data may inflate to 256 MiB or 64 times its compressed size, whichever is more, and never over
 * 2 GiB. Real weights and data sets come nowhere near that ratio, and a bomb reaches it at once. */
size_t gzip_size_limit(size_t packed_size);

#endif
