#include "cli/labels.h"

#include <errno.h>
#include <iconv.h>
#include <stdio.h>
#include <string.h>

#include "cli/messages.h"
#include "cli/unicode.h"

enum {
    LARGEST_FILE_MIB = 64
};

/* Scratch bytes, with a terminator after them. */
typedef struct file_bytes {
    char *start;
    size_t size;
} file_bytes;

static bool read_whole(const char *path, file_bytes *contents)
{
    FILE *file = fopen(path, "rb");
    if (!file) {
        return refuse("cannot read %s: %s", path, strerror(errno));
    }
    /* Pages that are never written cost nothing, and a pipe has no size to ask for. */
    size_t limit = (size_t)LARGEST_FILE_MIB << 20;
    contents->start = scratch_allocate(limit + 1, 1);
    contents->size = fread(contents->start, 1, limit, file);
    int cause = ferror(file) ? errno : 0;
    fclose(file);
    if (cause != 0) {
        return refuse("cannot read %s: %s", path, strerror(cause));
    }
    return contents->size < limit ||
           refuse("%s is past the limit of %d MiB for labels", path, LARGEST_FILE_MIB);
}

static bool convert(const char *encoding, file_bytes *contents)
{
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1) {
        return refuse("this system cannot read %s; save the file as UTF-8", encoding);
    }
    size_t room = 2 * contents->size;
    char *converted = scratch_allocate(room + 1, 1);
    char *end = converted;
    size_t result = iconv(converter, &contents->start, &contents->size, &end, &room);
    iconv_close(converter);
    *contents = (file_bytes){converted, (size_t)(end - converted)};
    return result != (size_t)-1 || refuse("it starts as %s but is not valid as that", encoding);
}

static bool decode(file_bytes *contents)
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
    for (size_t index = 0; index < COUNT_OF(marks); index++) {
        if (contents->size >= marks[index].size &&
            memcmp(contents->start, marks[index].mark, marks[index].size) == 0) {
            return convert(marks[index].encoding, contents);
        }
    }
    return true;
}

/* Files that were joined have a byte order mark on more lines than the first. */
static const char *trim(char *line)
{
    static const char mark[] = "\xef\xbb\xbf";
    /* The last is the end-of-file mark of DOS. */
    static const char blanks[] = " \t\x1a";
    while (strncmp(line, mark, strlen(mark)) == 0) {
        line += strlen(mark);
    }
    line += strspn(line, blanks);
    for (size_t length = strlen(line); length > 0 && strchr(blanks, line[length - 1]); length--) {
        line[length - 1] = '\0';
    }
    return line;
}

static text_list split_lines(char *text)
{
    text_list lines = {0};
    /* A file with newlines may have any number of returns before each. */
    const char *ending = strchr(text, '\n') ? "\n" : "\r";
    while (text) {
        char *line = strsep(&text, ending);
        for (size_t length = strlen(line); length > 0 && line[length - 1] == '\r'; length--) {
            line[length - 1] = '\0';
        }
        text_list_add(&lines, trim(line));
    }
    while (lines.count > 0 && !lines.items[lines.count - 1][0]) {
        lines.count--;
    }
    return lines;
}

static bool parse(file_bytes contents, text_list *labels)
{
    if (!decode(&contents)) {
        return false;
    }
    if (strlen(contents.start) != contents.size) {
        return refuse("it has NUL bytes, so it is not text, or is UTF-16 with no byte order mark; "
                      "save it as UTF-8");
    }
    *labels = split_lines(contents.start);
    for (size_t index = 0; index < labels->count; index++) {
        if (!is_utf8(labels->items[index])) {
            return refuse("line %zu is not UTF-8; save the file in that encoding", index + 1);
        }
    }
    return labels->count > 0 || refuse("it has no labels");
}

bool labels_read(const char *path, text_list *labels)
{
    file_bytes contents = {0};
    return read_whole(path, &contents) && (parse(contents, labels) || refuse_within(path));
}

text_list labels_of_model(const onr_model *model)
{
    const onr_metadata *entry = NULL;
    for (size_t index = 0; (entry = onr_model_metadata(model, index)); index++) {
        if (strcmp(entry->key, "labels") == 0) {
            return split_lines(text_format("%s", entry->value));
        }
    }
    return (text_list){0};
}
