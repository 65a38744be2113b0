#include "onnx/load/external_data.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/os/file_system.h"

enum {
    XET_HASH_DIGITS = 64
};

typedef struct named_file {
    const char *name;
    storage *file;
} named_file;

/* Too large for a small stack. */
typedef struct paths {
    char folder[PATH_MAX];
    char joined[PATH_MAX];
    char real[PATH_MAX];
} paths;

static bool has_parent_step(const char *location)
{
    for (const char *dots = strstr(location, ".."); dots; dots = strstr(dots + 1, "..")) {
        if ((dots == location || dots[-1] == '/') && (dots[2] == '/' || dots[2] == '\0')) {
            return true;
        }
    }
    return false;
}

static bool starts_with(const char *string, const char *prefix)
{
    return strncmp(string, prefix, strlen(prefix)) == 0;
}

static bool is_inside(const char *path, const char *folder)
{
    return strcmp(folder, "/") == 0 || (starts_with(path, folder) && path[strlen(folder)] == '/');
}

/* "/blobs/XX/HASH", where XX begins the hash. */
static bool is_shared_blob(const char *path)
{
    if (!starts_with(path, "/blobs/")) {
        return false;
    }
    static const char digits[] = "0123456789abcdef";
    const char *prefix = path + strlen("/blobs/");
    if (strspn(prefix, digits) != 2 || prefix[2] != '/') {
        return false;
    }
    const char *hash = prefix + 3;
    return strncmp(hash, prefix, 2) == 0 && strspn(hash, digits) == XET_HASH_DIGITS &&
           hash[XET_HASH_DIGITS] == '\0';
}

static bool is_repository(const char *name)
{
    return starts_with(name, "models--") || starts_with(name, "datasets--") ||
           starts_with(name, "spaces--") || starts_with(name, "kernels--");
}

static bool is_blob_of_snapshot(const char *path, const char *folder)
{
    for (const char *at = strchr(folder, '/'); at; at = strchr(at + 1, '/')) {
        const char *rest = strchr(at + 1, '/');
        if (is_repository(at + 1) && rest && starts_with(rest, "/snapshots/")) {
            const size_t cache = (size_t)(at - folder);
            const size_t repository = (size_t)(rest - folder);
            return (strncmp(path, folder, repository) == 0 &&
                    starts_with(path + repository, "/blobs/")) ||
                   (strncmp(path, folder, cache) == 0 && is_shared_blob(path + cache));
        }
    }
    return false;
}

static onr_status fail_to_open(const char *location)
{
    return fail(ONR_ERROR_FILE, "cannot open the external data file \"%.200s\": %s%s", location,
                strerror(errno), errno == ENOENT ? "; it must come with the model" : "");
}

static onr_status check_location(const char *location)
{
    if (location[0] == '/' || has_parent_step(location)) {
        return fail(ONR_ERROR_FORMAT,
                    "the external data path \"%.200s\" %s: nothing outside the model's folder is "
                    "read",
                    location, location[0] == '/' ? "is absolute" : "goes through \"..\"");
    }
    return ONR_OK;
}

static onr_status resolve(const char *folder, const char *location, paths *found)
{
    if (!folder) {
        return fail(ONR_ERROR_FILE,
                    "its data is in the external file \"%.200s\", but no data "
                    "folder was given",
                    location);
    }
    if (!path_resolve(folder[0] ? folder : ".", found->folder)) {
        return fail(ONR_ERROR_FILE, "cannot open the data folder %s: %s", folder, strerror(errno));
    }
    int length = snprintf(found->joined, PATH_MAX, "%s/%s", found->folder, location);
    if (length < 0 || length >= PATH_MAX) {
        errno = ENAMETOOLONG;
        return fail_to_open(location);
    }
    if (!path_resolve(found->joined, found->real)) {
        return fail_to_open(location);
    }
    if (strcmp(found->real, found->folder) != 0 && !is_inside(found->real, found->folder) &&
        !is_blob_of_snapshot(found->real, found->folder)) {
        return fail(ONR_ERROR_FORMAT,
                    "the external data path \"%.200s\" leads outside the model's folder through a "
                    "symbolic link",
                    location);
    }
    return ONR_OK;
}

static onr_status open_regular_file(const char *path, const char *location, storage **file)
{
    const int descriptor = file_open_regular(path, false);
    if (descriptor == FILE_NOT_REGULAR) {
        return fail(ONR_ERROR_FORMAT, "the external data \"%.200s\" is not a regular file",
                    location);
    }
    if (descriptor < 0) {
        return fail_to_open(location);
    }
    const onr_status status = storage_open_descriptor(descriptor, path, file);
    file_close_descriptor(descriptor);
    return status;
}

static onr_status remember(external_data *data, const char *name, storage *file)
{
    named_file *entry = arena_allocate(&data->memory, 1, sizeof *entry);
    char *copy = arena_copy_string(&data->memory, name, strlen(name));
    if (!entry || !copy) {
        return fail_memory();
    }
    *entry = (named_file){copy, file};
    if (!table_insert_named(&data->files, entry)) {
        return fail_memory();
    }
    storage_retain(file);
    return ONR_OK;
}

static onr_status open_real_path(external_data *data, const char *path, const char *location,
                                 storage **file)
{
    const named_file *known = table_find_name(&data->files, path);
    if (known) {
        *file = known->file;
        return ONR_OK;
    }
    onr_status status = open_regular_file(path, location, file);
    if (status == ONR_OK) {
        status = remember(data, path, *file);
        storage_release(*file);
    }
    return status;
}

static onr_status open_in_folder(external_data *data, const char *location, storage **file)
{
    paths *found = memory_allocate(1, sizeof *found);
    onr_status status = found ? resolve(data->source.folder, location, found) : fail_memory();
    if (status == ONR_OK) {
        status = open_real_path(data, found->real, location, file);
    }
    memory_free(found);
    return status == ONR_OK ? remember(data, location, *file) : status;
}

static onr_status ask_reader(external_data *data, const char *location, storage **file)
{
    size_t size = 0;
    const void *bytes = data->source.reader(data->source.argument, location, &size);
    if (!bytes) {
        errno = ENOENT;
        return fail_to_open(location);
    }
    onr_status status = storage_copy(bytes, size, file);
    if (status == ONR_OK) {
        status = remember(data, location, *file);
        storage_release(*file);
    }
    return status;
}

onr_status external_data_open(external_data *data, const char *location, storage **file)
{
    /* This comes first, or an absolute location could find the entry of a real path. */
    onr_status status = check_location(location);
    if (status != ONR_OK) {
        return status;
    }
    const named_file *known = table_find_name(&data->files, location);
    if (known) {
        *file = known->file;
        return ONR_OK;
    }
    return (data->source.reader ? ask_reader : open_in_folder)(data, location, file);
}

onr_status external_data_list_paths(const external_data *data, arena *memory, const char ***listed,
                                    size_t *count)
{
    *listed = (const char **)arena_allocate(memory, data->files.count, sizeof **listed);
    bool has_room = *listed != NULL;
    for (size_t i = 0; has_room && i < data->files.capacity; i++) {
        const named_file *entry = data->files.slots[i].item;
        /* The other entries are locations, which are never absolute. */
        if (entry && entry->name[0] == '/') {
            (*listed)[*count] = arena_copy_string(memory, entry->name, strlen(entry->name));
            has_room = (*listed)[(*count)++] != NULL;
        }
    }
    return has_room ? ONR_OK : fail_memory();
}

void external_data_free(external_data *data)
{
    for (size_t i = 0; i < data->files.capacity; i++) {
        const named_file *entry = data->files.slots[i].item;
        if (entry) {
            storage_release(entry->file);
        }
    }
    table_free(&data->files);
    arena_free(&data->memory);
}
