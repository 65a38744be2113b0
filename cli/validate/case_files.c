#include "cli/validate/case_files.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/folders.h"
#include "cli/messages.h"
#include "cli/validate/archive.h"

static const char *archive_path;
static member_list members;

bool case_files_open_archive(const char *path)
{
    if (is_lfs_pointer(path)) {
        return refuse("%s is a Git LFS pointer, not an archive; run `git lfs pull`", path);
    }
    archive_path = path;
    return archive_read(path, &members) || refuse_within(path);
}

void case_files_close_archive(void)
{
    members_release(&members);
    archive_path = NULL;
}

/* The rest of a path that is in the archive, or NULL. */
static const char *name_within(const char *path)
{
    const size_t length = archive_path ? strlen(archive_path) : 0;
    if (!archive_path || strncmp(path, archive_path, length) != 0 ||
        (path[length] && path[length] != '/')) {
        return NULL;
    }
    return path + length + (path[length] == '/');
}

/* ---- Listing ---- */

static const char *prefix_of(const char *folder_name)
{
    return folder_name[0] ? text_format("%s/", folder_name) : "";
}

static bool is_below(const member *file, const char *prefix)
{
    return file < members.items + members.count && strncmp(file->name, prefix, strlen(prefix)) == 0;
}

bool case_files_has_file(const char *path)
{
    const char *name = name_within(path);
    return name ? members_find(&members, name) != NULL
                : access(path, F_OK) == 0 && !is_folder(path);
}

bool case_files_has_folder(const char *path)
{
    const char *name = name_within(path);
    return name ? is_below(members_seek(&members, prefix_of(name)), prefix_of(name))
                : is_folder(path);
}

static int compare_names(const void *first, const void *second)
{
    return strverscmp(*(const char *const *)first, *(const char *const *)second);
}

bool case_files_list(const char *folder, text_list *names)
{
    if (!name_within(folder)) {
        return list_folder(folder, names);
    }
    const char *prefix = prefix_of(name_within(folder));
    const char *last = "";
    for (const member *file = members_seek(&members, prefix); is_below(file, prefix); file++) {
        const char *rest = file->name + strlen(prefix);
        const size_t length = strcspn(rest, "/");
        if (length > 0 && rest[0] != '.' &&
            (strlen(last) != length || strncmp(last, rest, length) != 0)) {
            last = text_format("%.*s", (int)length, rest);
            text_list_add(names, last);
        }
    }
    if (names->count > 0) {
        qsort((void *)names->items, names->count, sizeof *names->items, compare_names);
    }
    return true;
}

bool case_files_list_numbered(const char *folder, const char *prefix, const char *suffix,
                              text_list *paths)
{
    text_list names = {0};
    const bool is_listed = case_files_list(folder, &names);
    for (size_t index = 0; index < names.count; index++) {
        if (is_numbered(names.items[index], prefix, suffix)) {
            text_list_add(paths, path_join(folder, names.items[index]));
        }
    }
    return is_listed;
}

/* ---- Loading ---- */

/* Leaves *file NULL for a path on the disk. */
static bool find_member(const char *path, const member **file)
{
    *file = name_within(path) ? members_find(&members, name_within(path)) : NULL;
    return *file || !name_within(path) || refuse("%s is not in the archive", path);
}

/* The library names a path that it is given, and cannot name bytes. */
static bool loaded(const char *path, const member *file, onr_status status)
{
    return succeeded(status) || (file && refuse_within(path));
}

static const void *read_beside(void *model_name, const char *location, size_t *size)
{
    const member *file =
        members_find(&members, text_format("%s/../%s", (const char *)model_name, location));
    *size = file ? file->size : 0;
    return file ? file->bytes : NULL;
}

static bool load_through_links(const char **path, const onr_options *options, onr_model **model)
{
    if (succeeded(onr_model_load(*path, options, model))) {
        return true;
    }
    const bool may_lack_data = failure_status() == ONR_ERROR_FILE && is_regular_file(*path);
    for (const char *next = *path; may_lack_data && (next = link_target(next));) {
        if (onr_model_load(next, options, model) == ONR_OK) {
            *path = next;
            return true;
        }
    }
    return false;
}

bool case_files_load_model(const char **path, onr_options *options, onr_model **model)
{
    const member *file = NULL;
    return find_member(*path, &file) &&
           succeeded(onr_options_set_data_reader(options, file ? read_beside : NULL,
                                                 (void *)name_within(*path))) &&
           (file ? loaded(*path, file,
                          onr_model_load_memory(file->bytes, file->size, options, model))
                 : load_through_links(path, options, model));
}

bool case_files_load_value(const char *path, onr_type type, onr_tensor **value)
{
    const member *file = NULL;
    if (!find_member(path, &file)) {
        return false;
    }
    if (onr_type_is_container(type)) {
        return loaded(path, file,
                      file ? onr_container_load_memory(file->bytes, file->size, type, value)
                           : onr_container_load(path, type, value));
    }
    return loaded(path, file,
                  file ? onr_tensor_load_memory(file->bytes, file->size, value)
                       : onr_tensor_load(path, value));
}

bool case_files_load_bundle(const char *path, onr_bundle **bundle)
{
    const member *file = NULL;
    return find_member(path, &file) &&
           loaded(path, file,
                  file ? onr_bundle_load_memory(file->bytes, file->size, bundle)
                       : onr_bundle_load(path, bundle));
}

bool case_files_load_text(const char *path, char **text)
{
    const member *file = NULL;
    char *owned = NULL;
    const bool is_loaded = find_member(path, &file) &&
                           loaded(path, file,
                                  file ? onr_text_load_memory(file->bytes, file->size, &owned)
                                       : onr_text_load(path, &owned));
    *text = text_format("%s", owned ? owned : "");
    onr_text_release(owned);
    return is_loaded;
}
