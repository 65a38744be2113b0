#include "cli/input/files/tensors.h"

#include <string.h>
#include <unistd.h>

#include "cli/folders.h"
#include "cli/input/files/standard_input.h"
#include "cli/messages.h"

bool names_bundle(const char *argument)
{
    return has_extension(argument, ".npz") || has_extension(argument, ".safetensors") ||
           standard_input_kind(argument) == CONTENT_BUNDLE;
}

bool names_csv(const char *argument)
{
    static const char *const extensions[] = {".csv",    ".tsv",  ".txt", ".csv.gz",
                                             ".tsv.gz", ".xlsx", ".xls", ".ods"};
    return has_any_extension(argument, extensions, COUNT_OF(extensions)) ||
           standard_input_kind(argument) == CONTENT_TEXT;
}

/* Paths and names may both contain ":", so each is tried. */
const char *split_part_name(const char *argument, const char **name)
{
    *name = NULL;
    if (access(argument, F_OK) == 0) {
        return argument;
    }
    for (const char *colon = strchr(argument, ':'); colon; colon = strchr(colon + 1, ':')) {
        const char *path = text_format("%.*s", (int)(colon - argument), argument);
        if (names_bundle(path) || names_csv(path) || access(path, F_OK) == 0) {
            *name = colon + 1;
            return path;
        }
    }
    return argument;
}

bool names_tensor_file(const char *argument)
{
    const char *name = NULL;
    return access(split_part_name(argument, &name), F_OK) == 0;
}

static bool read_part(const char *path, const char *name, onr_tensor **tensor)
{
    onr_bundle *bundle = NULL;
    if (!succeeded(onr_bundle_load(path, &bundle))) {
        return false;
    }
    text_list names = {0};
    for (size_t index = 0; index < onr_bundle_count(bundle); index++) {
        text_list_add(&names, onr_bundle_name(bundle, index));
    }
    const onr_status status = onr_bundle_read(bundle, name, tensor);
    if (status != ONR_OK) {
        failure_set(status, "%s: %s%s", path, onr_last_error(),
                    status == ONR_ERROR_ARGUMENT ? suggest(name, &names) : "");
    }
    onr_bundle_release(bundle);
    return status == ONR_OK;
}

bool tensor_file_read(const char *argument, onr_tensor **tensor)
{
    const char *name = NULL;
    const char *path = split_part_name(argument, &name);
    if (name) {
        return read_part(path, name, tensor);
    }
    if (succeeded(onr_tensor_load(path, tensor))) {
        return true;
    }
    return failure_status() == ONR_ERROR_ARGUMENT &&
           refuse("%s; write %s:NAME", failure_message(), path);
}
