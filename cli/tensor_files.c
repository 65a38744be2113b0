#include "cli/tensor_files.h"

#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "cli/messages.h"

static bool has_archive_extension(const char *path)
{
    const char *extension = strrchr(path, '.');
    return extension && strcasecmp(extension, ".npz") == 0;
}

/* Paths and names may both contain ":", so each is tried. *name is NULL for a whole file. */
static const char *split_array_name(const char *argument, const char **name)
{
    *name = NULL;
    if (access(argument, F_OK) == 0) {
        return argument;
    }
    for (const char *colon = strchr(argument, ':'); colon; colon = strchr(colon + 1, ':')) {
        const char *path = text_format("%.*s", (int)(colon - argument), argument);
        if (has_archive_extension(path) || access(path, F_OK) == 0) {
            *name = colon + 1;
            return path;
        }
    }
    return argument;
}

bool names_tensor_file(const char *argument)
{
    const char *name = NULL;
    return access(split_array_name(argument, &name), F_OK) == 0;
}

bool names_archive(const char *argument)
{
    const char *name = NULL;
    return has_archive_extension(split_array_name(argument, &name)) && !name;
}

bool tensor_file_read(const char *argument, onr_tensor **tensor)
{
    const char *name = NULL;
    const char *path = split_array_name(argument, &name);
    if (name) {
        return succeeded(onr_tensor_load_named(path, name, tensor));
    }
    if (succeeded(onr_tensor_load(path, tensor))) {
        return true;
    }
    return failure_status() == ONR_ERROR_ARGUMENT &&
           refuse("%s; write %s:NAME", failure_message(), path);
}

bool archive_find(const char *path, const char *name, onr_tensor **tensor)
{
    onr_status status = onr_tensor_load_named(path, name, tensor);
    return status == ONR_ERROR_ARGUMENT || succeeded(status);
}
