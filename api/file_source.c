#include "api/file_source.h"

#include <string.h>
#include <strings.h>

#include "base/error.h"
#include "formats/gzip.h"

onr_status check_source_and_result(const void *given, void *result)
{
    if (result) {
        memset(result, 0, sizeof(void *));
    }
    return given && result ? ONR_OK : fail(ONR_ERROR_ARGUMENT, "a path or other argument is NULL");
}

onr_status file_source_open(file_source from, void *result, storage **file)
{
    onr_status status = check_source_and_result(from.path ? from.path : from.bytes, result);
    if (status == ONR_OK) {
        status =
            from.path ? storage_open(from.path, file) : storage_copy(from.bytes, from.size, file);
    }
    return status == ONR_OK ? gzip_unwrap(file) : status;
}

onr_status file_source_close(onr_status status, const char *path, storage *file)
{
    if (status != ONR_OK && file && path) {
        error_prefix("%s", path);
    }
    storage_release(file);
    return status;
}

bool path_has_extension(const char *path, const char *extension)
{
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, extension) == 0;
}
