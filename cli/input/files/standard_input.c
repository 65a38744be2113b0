#include "cli/input/files/standard_input.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/messages.h"

static const char standard_path[] = "/dev/stdin";
static bool is_kept;
static content_kind kept_kind;

static bool copy_stream(int file, int64_t most_mib)
{
    char block[1 << 16];
    for (int64_t total = 0;;) {
        const ssize_t size = read(STDIN_FILENO, block, sizeof block);
        if (size == 0) {
            return total > 0 || refuse("standard input is empty");
        }
        if (size < 0 || write(file, block, (size_t)size) != size) {
            return refuse("cannot read standard input: %s", strerror(errno));
        }
        total += size;
        if (total >> 20 >= most_mib) {
            return refuse("standard input is past the limit of %d MiB; give the data as a file",
                          (int)most_mib);
        }
    }
}

static bool keep_in_memory(const settings *asked)
{
    /* The library's limit for any pipe. */
    const int64_t most_mib = 2048;
    const bool is_lower = asked->memory_limit > 0 && asked->memory_limit < most_mib;
    const int file = memfd_create("standard input", 0);
    const bool is_copied =
        file >= 0 && copy_stream(file, is_lower ? asked->memory_limit : most_mib);
    if (file < 0 || (is_copied && dup2(file, STDIN_FILENO) < 0)) {
        return refuse("cannot keep standard input: %s", strerror(errno));
    }
    (void)close(file);
    return is_copied;
}

/* A TensorProto may have no NUL, but the tags of its first fields are control characters. */
static bool is_text(void)
{
    char *text = NULL;
    bool is_plain = onr_text_load(standard_path, &text) == ONR_OK;
    for (const char *next = text; is_plain && *next; next++) {
        is_plain = !iscntrl((unsigned char)*next) || isspace((unsigned char)*next);
    }
    onr_text_release(text);
    return is_plain;
}

static content_kind find_kind(void)
{
    onr_bundle *bundle = NULL;
    onr_tensor *image = NULL;
    const content_kind kind = onr_bundle_load(standard_path, &bundle) == ONR_OK    ? CONTENT_BUNDLE
                              : onr_image_load(standard_path, 1, &image) == ONR_OK ? CONTENT_IMAGE
                              : is_text()                                          ? CONTENT_TEXT
                                                                                   : CONTENT_OTHER;
    onr_bundle_release(bundle);
    onr_tensor_release(image);
    return kind;
}

static bool keep(const settings *asked)
{
    struct stat facts;
    if (is_kept) {
        return true;
    }
    if (fstat(STDIN_FILENO, &facts) != 0) {
        return refuse("cannot read standard input: %s", strerror(errno));
    }
    is_kept =
        (S_ISREG(facts.st_mode) && facts.st_size > 0 && lseek(STDIN_FILENO, 0, SEEK_CUR) == 0) ||
        keep_in_memory(asked);
    kept_kind = is_kept ? find_kind() : CONTENT_OTHER;
    return is_kept;
}

/* What follows the name of standard input, if `text` starts with one, and otherwise NULL. */
static const char *skip_name(const char *text)
{
    const size_t length = strcspn(text, ":");
    const bool is_named =
        (length == 1 && text[0] == '-') ||
        (length == strlen(standard_path) && !strncmp(text, standard_path, length));
    return is_named ? text + length : NULL;
}

static bool take_argument(const settings *asked, const char **argument)
{
    for (const char *file = *argument; file;) {
        const char *part = skip_name(file);
        if (part) {
            *argument =
                text_format("%.*s%s%s", (int)(file - *argument), *argument, standard_path, part);
            return keep(asked);
        }
        file = strchr(file, '=');
        file = file ? file + 1 : NULL;
    }
    return true;
}

static bool take_list(const settings *asked, text_list *arguments)
{
    const text_list given = *arguments;
    *arguments = (text_list){0};
    bool is_taken = true;
    for (size_t index = 0; is_taken && index < given.count; index++) {
        text_list_add(arguments, given.items[index]);
        is_taken = take_argument(asked, &arguments->items[index]);
    }
    return is_taken;
}

bool standard_input_take(settings *asked)
{
    training_settings *training = &asked->training;
    return take_list(asked, &asked->inputs) && take_list(asked, &training->validation_inputs) &&
           take_argument(asked, &training->target) &&
           take_argument(asked, &training->validation_target);
}

content_kind standard_input_kind(const char *path)
{
    return strcmp(path, standard_path) == 0 ? kept_kind : CONTENT_OTHER;
}
