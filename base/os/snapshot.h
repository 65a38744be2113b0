/* A copy of a whole file that has no name, so that nobody can change it and it is safe to map.
 *
 * It shares the file's blocks where the file system can do that. Otherwise it takes room in $TMPDIR
 * or /var/tmp, or beside the file, or failing those in memory, until it is unmapped. */
#ifndef BASE_OS_SNAPSHOT_H
#define BASE_OS_SNAPSHOT_H

#include "base/os/watched_file.h"

/* Puts a read-only snapshot in the place of `mapping`, which is as long as the file. Its pages can
 * be dropped, and come back when they are read. */
onr_status snapshot_map(watched_file *file, void *mapping);

#endif
