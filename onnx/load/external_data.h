/* The files that hold a model's external data. A model is not trusted to name just any file: only
 * regular files inside its folder are opened, and each only once.
 *
 * Symbolic links may not lead outside, with one exception. A Hugging Face cache keeps links in
 * models--NAME/snapshots/ and the files themselves in models--NAME/blobs/, or after a Xet download
 * in blobs/XX/HASH, which its repositories share. So a folder below the first may reach the others.
 * That rests on where the folder is, which a model cannot choose. */
#ifndef ONNX_LOAD_EXTERNAL_DATA_H
#define ONNX_LOAD_EXTERNAL_DATA_H

#include "base/arena.h"
#include "base/table.h"
#include "base/tensor/storage.h"

/* Tensors that are lent, or the caller's reader, or else a folder. It is all borrowed, and may be
 * all zero.
 */
typedef struct data_source {
    const char *folder;
    onr_data_reader *reader;
    void *argument;
    const onr_tensor *const *lent; /* See onnx/write/editor.h. */
    size_t lent_count;
} data_source;

/* Set `source`, and zero the rest. */
typedef struct external_data {
    data_source source;
    arena memory;
    table files; /* By the location as it was written, and by the real path. */
} external_data;

/* The file is borrowed from `data`. */
onr_status external_data_open(external_data *data, const char *location, storage **file);

/* The real paths of the files that have been opened, copied into `memory`. *count starts at 0. */
onr_status external_data_list_paths(const external_data *data, arena *memory, const char ***listed,
                                    size_t *count);

void external_data_free(external_data *data);

#endif
