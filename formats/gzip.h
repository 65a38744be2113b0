/* Reads gzip, so that any file of the library may be compressed. */
#ifndef FORMATS_GZIP_H
#define FORMATS_GZIP_H

#include "base/storage.h"

/* If *bytes is gzip, releases it and puts the inflated bytes, of all its members, in its place.
 * Other bytes, and any that fail, stay as they are.
 *
 * The result may be 256 MiB or 64 times the compressed size, whichever is more, and never over
 * 2 GiB. Real weights come nowhere near that ratio, and a bomb reaches it at once. */
onr_status gzip_unwrap(storage **bytes);

#endif
