/* A hard link would save room, but would change with the original, and the onnx package refuses
 * external data that has one. */
#include "cli/output/files/model_copy.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cli/builtin.h"
#include "cli/folders.h"

enum {
    BLOCK_BYTES = 1 << 16
};

/* ---- One file ---- */

static FILE *open_source(const char *path)
{
    return names_builtin(path)
               ? fmemopen((void *)builtin_fashion_mnist, builtin_fashion_mnist_size, "rb")
               : fopen(path, "rb");
}

static bool close_stream(FILE *stream)
{
    const bool has_failed = !stream || ferror(stream);
    return stream && fclose(stream) == 0 && !has_failed;
}

static bool have_same_bytes(const char *source, const char *other)
{
    if (is_same_file(source, other) || !is_regular_file(other)) {
        return is_same_file(source, other);
    }
    FILE *streams[] = {open_source(source), fopen(other, "rb")};
    char *blocks = scratch_allocate(2, BLOCK_BYTES);
    bool is_same = streams[0] && streams[1];
    for (size_t size = BLOCK_BYTES; is_same && size == BLOCK_BYTES;) {
        size = fread(blocks, 1, BLOCK_BYTES, streams[0]);
        is_same = fread(blocks + BLOCK_BYTES, 1, BLOCK_BYTES, streams[1]) == size &&
                  memcmp(blocks, blocks + BLOCK_BYTES, size) == 0;
    }
    is_same &= close_stream(streams[0]);
    return close_stream(streams[1]) && is_same;
}

static bool copy_file(const char *source, const char *target)
{
    const char *folder = folder_of(target);
    const char *draft = text_format("%s/.onnxrun-%d", folder, (int)getpid());
    if (!make_folder(folder)) {
        return false;
    }
    FILE *from = open_source(source);
    FILE *to = from ? fopen(draft, "wbx") : NULL;
    char *block = scratch_allocate(1, BLOCK_BYTES);
    bool is_copied = to != NULL;
    for (size_t size = BLOCK_BYTES; is_copied && size == BLOCK_BYTES;) {
        size = fread(block, 1, BLOCK_BYTES, from);
        is_copied = fwrite(block, 1, size, to) == size;
    }
    is_copied &= close_stream(from);
    is_copied = close_stream(to) && is_copied && rename(draft, target) == 0;
    const int cause = errno;
    (void)unlink(draft);
    return is_copied || refuse("cannot copy %s to %s: %s", source, target, strerror(cause));
}

/* ---- The model's files ---- */

static const char *sought_file;

static bool is_sought(const char *path)
{
    return is_same_file(path, sought_file);
}

/* The library tells where the data really is, and the model may know it by the name of a link. */
static bool list_names_of(const char *data, const char *folder, text_list *names)
{
    text_list entries = {0};
    const size_t earlier = names->count;
    sought_file = data;
    bool is_listed = list_folder(folder, &entries);
    for (size_t index = 0; index < entries.count; index++) {
        if (is_sought(path_join(folder, entries.items[index]))) {
            text_list_add(names, entries.items[index]);
        }
    }
    text_list below = {0};
    is_listed =
        is_listed && (names->count > earlier || list_files_below(folder, is_sought, &below));
    for (size_t index = 0; index < below.count; index++) {
        text_list_add(names, below.items[index] + strlen(path_join(folder, "")));
    }
    return is_listed;
}

/* Each source, and its name beside the model. */
typedef struct file_pairs {
    text_list sources;
    text_list names;
} file_pairs;

static bool list_data(const job *work, file_pairs *files)
{
    for (size_t index = 0; index < work->data_files.count; index++) {
        const char *data = work->data_files.items[index];
        if (!list_names_of(data, folder_of(work->file), &files->names)) {
            return false;
        }
        if (files->names.count == files->sources.count) {
            return refuse("cannot tell what the model calls its external data %s", data);
        }
        while (files->sources.count < files->names.count) {
            text_list_add(&files->sources, data);
        }
    }
    return true;
}

/* The model is last, so a folder that has it has all its data. */
static bool list_files(const job *work, file_pairs *files)
{
    if (!names_builtin(work->path) && !is_regular_file(work->path)) {
        return refuse("%s is not a file, so it cannot be copied", work->path);
    }
    const bool is_listed = list_data(work, files);
    text_list_add(&files->sources, work->path);
    text_list_add(&files->names,
                  file_has_bytes(work->path, 0, "\x1f\x8b") ? "model.onnx.gz" : "model.onnx");
    return is_listed;
}

bool model_is_same(const job *work, const char *path)
{
    file_pairs files = {0};
    bool is_same = list_files(work, &files) && have_same_bytes(work->path, path);
    for (size_t index = 0; is_same && index + 1 < files.names.count; index++) {
        const char *beside = path_join(folder_of(path), files.names.items[index]);
        is_same = path_is_taken(beside) ? have_same_bytes(files.sources.items[index], beside)
                                        : is_same_file(work->path, path);
    }
    return is_same;
}

static bool visit_missing(const job *work, const char *folder, bool copies)
{
    file_pairs files = {0};
    bool is_done = list_files(work, &files);
    for (size_t index = 0; is_done && index < files.names.count; index++) {
        const char *source = files.sources.items[index];
        const char *target = path_join(folder, files.names.items[index]);
        is_done =
            path_is_taken(target)
                ? have_same_bytes(source, target) ||
                      refuse("%s is in the way of the model's files; choose a new folder", target)
                : !copies || copy_file(source, target);
    }
    return is_done;
}

bool model_check_copy(const job *work, const char *folder)
{
    return visit_missing(work, folder, false);
}

bool model_copy(const job *work, const char *folder)
{
    return visit_missing(work, folder, true);
}
