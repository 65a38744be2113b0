#include "cli/output/files/standard_output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/folders.h"
#include "cli/messages.h"

static FILE *reserved;

bool names_standard_output(const char *path)
{
    return path && (strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0);
}

static bool refuse_to_write(void)
{
    return refuse("cannot write to standard output: %s", strerror(errno));
}

bool standard_output_reserve(void)
{
    const int descriptor = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    reserved = descriptor >= 0 ? fdopen(descriptor, "w") : NULL;
    return (reserved && dup2(STDERR_FILENO, STDOUT_FILENO) >= 0) || refuse_to_write();
}

bool standard_output_write(const void *bytes, size_t size)
{
    return (fwrite(bytes, 1, size, reserved) == size && fflush(reserved) == 0) || refuse_to_write();
}

bool standard_output_check_binary(const char *what)
{
    return !isatty(fileno(reserved)) ||
           refuse("%s is binary, and standard output is a terminal; redirect it", what);
}

static bool copy_out(FILE *file)
{
    char block[1 << 16];
    for (size_t size = 0; !feof(file) && !ferror(file);) {
        size = fread(block, 1, sizeof block, file);
        if (!standard_output_write(block, size)) {
            return false;
        }
    }
    return !ferror(file) || refuse("cannot read a temporary file: %s", strerror(errno));
}

/* Returns how many files it held. */
static size_t remove_folder(const char *folder)
{
    text_list names = {0};
    (void)list_folder(folder, &names);
    for (size_t index = 0; index < names.count; index++) {
        (void)unlink(path_join(folder, names.items[index]));
    }
    (void)rmdir(folder);
    return names.count;
}

bool standard_output_save(file_saver *save, const void *contents, const char *extension)
{
    const char *parent = getenv("TMPDIR");
    char *folder = text_format("%s/onnxrun-XXXXXX", parent && parent[0] ? parent : "/tmp");
    if (!mkdtemp(folder)) {
        return refuse("cannot make the temporary folder %s: %s", folder, strerror(errno));
    }
    const char *path = text_format("%s/output.%s", folder, extension);
    FILE *file = NULL;
    const bool is_open =
        save(contents, path) &&
        ((file = fopen(path, "rbe")) || refuse("cannot read %s: %s", path, strerror(errno)));
    /* First, so that a closed pipe leaves nothing behind. */
    const size_t count = remove_folder(folder);
    if (!is_open) {
        return false;
    }
    const bool is_copied =
        (count == 1 ||
         refuse("the result has external data, so it cannot go to standard output; name a file")) &&
        copy_out(file);
    (void)fclose(file);
    return is_copied;
}
