#include "formats/text_file.h"

#include <iconv.h>
#include <string.h>

#include "base/error.h"
#include "base/memory.h"

static const char *encoding_of(const storage *file)
{
    /* UTF-32 comes first, since its mark begins with UTF-16's. */
    static const struct {
        const char *mark;
        size_t size;
        const char *encoding;
    } marks[] = {
        {"\xff\xfe\0\0", 4, "UTF-32LE"},
        {"\0\0\xfe\xff", 4, "UTF-32BE"},
        {"\xff\xfe", 2, "UTF-16LE"},
        {"\xfe\xff", 2, "UTF-16BE"},
    };
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        if (file->size >= marks[i].size && memcmp(file->bytes, marks[i].mark, marks[i].size) == 0) {
            return marks[i].encoding;
        }
    }
    return NULL;
}

/* `size` is the room on the way in, and what was used on the way out. */
static onr_status convert(const char *encoding, const storage *file, char *target, size_t *size)
{
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1) {
        return fail(ONR_ERROR_UNSUPPORTED, "this system cannot read %s; save the file as UTF-8",
                    encoding);
    }
    char *source = (char *)file->bytes;
    size_t left = file->size;
    size_t room = *size;
    const size_t result = iconv(converter, &source, &left, &target, &room);
    (void)iconv_close(converter);
    *size -= room;
    return result != (size_t)-1
               ? ONR_OK
               : fail(ONR_ERROR_FORMAT, "it starts as %s but is not valid as that", encoding);
}

/* Files that were joined have a byte order mark on more lines than the first, and one that was
 * converted twice has two returns before each newline. */
static void tidy(char *string)
{
    static const char mark[] = "\xef\xbb\xbf";
    const char end_of_dos_file = '\x1a';
    char *kept = string;
    for (const char *next = string; *next;) {
        if (*next == '\r') {
            const size_t returns = strspn(next, "\r");
            const size_t lines = next[returns] == '\n' ? 0 : returns;
            kept = (char *)memset(kept, '\n', lines) + lines;
            next += returns;
        } else if (*next == mark[0] && strncmp(next, mark, strlen(mark)) == 0) {
            next += strlen(mark);
        } else if (*next == end_of_dos_file && !next[1]) {
            next++;
        } else {
            *kept++ = *next++;
        }
    }
    *kept = '\0';
}

onr_status text_file_to_utf8(const storage *file, char **string, size_t *size)
{
    const char *encoding = encoding_of(file);
    *size = encoding ? 2 * file->size : file->size;
    *string = memory_allocate(*size + 1, 1);
    if (!*string) {
        return fail_memory();
    }
    if (!encoding) {
        memcpy(*string, file->bytes, *size);
        return ONR_OK;
    }
    const onr_status status = convert(encoding, file, *string, size);
    if (status != ONR_OK) {
        memory_free(*string);
        *string = NULL;
    }
    return status;
}

onr_status text_file_decode(const storage *file, char **string)
{
    size_t size = 0;
    const onr_status status = text_file_to_utf8(file, string, &size);
    if (status != ONR_OK) {
        return status;
    }
    if (strlen(*string) != size) {
        memory_free(*string);
        *string = NULL;
        return fail(ONR_ERROR_FORMAT, "it has NUL bytes, so it is not text, or is UTF-16 with no "
                                      "byte order mark; save it as UTF-8");
    }
    tidy(*string);
    return ONR_OK;
}
