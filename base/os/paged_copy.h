/* A copy of a span of deferred storage, whose pages are read when they are first asked for. The
 * others take no memory. Threads may share one. */
#ifndef BASE_OS_PAGED_COPY_H
#define BASE_OS_PAGED_COPY_H

#include <pthread.h>

#include "base/tensor/storage.h"

typedef struct paged_copy {
    const storage *source; /* Borrowed. */
    const unsigned char *start;
    size_t size;
    unsigned char *bytes; /* Only those that have been fetched may be read. */
    size_t page_count;
    atomic_size_t fetched_count;
    pthread_mutex_t lock;
    atomic_bool is_fetched[]; /* By page. */
} paged_copy;

/* `size` is above zero. */
onr_status paged_copy_create(const storage *source, const void *start, size_t size,
                             paged_copy **created);
void paged_copy_free(paged_copy *copy);

/* `first` lies in the copy's bytes. What lies past their end is ignored. */
onr_status paged_copy_fetch(paged_copy *copy, const void *first, size_t size);

#endif
