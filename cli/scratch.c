#include "cli/scratch.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/messages.h"

typedef struct block {
    struct block *older;
    max_align_t contents[];
} block;

static block *newest;

void exit_for_memory(void)
{
    fputs("onnxrun: out of memory\n", stderr);
    exit(EXIT_REFUSED);
}

void *scratch_allocate(size_t count, size_t size)
{
    size_t bytes = 0;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX) {
        exit_for_memory();
    }
    block *added = calloc(1, sizeof *added + bytes);
    if (!added) {
        exit_for_memory();
    }
    added->older = newest;
    newest = added;
    return added->contents;
}

void *scratch_extend(void *items, size_t count, size_t size)
{
    /* Capacities are powers of two, so the count tells when a list is full. */
    if ((count & (count - 1)) != 0) {
        return items;
    }
    void *larger = scratch_allocate(count ? 2 * count : 1, size);
    return count ? memcpy(larger, items, count * size) : larger;
}

char *text_format_list(const char *format, va_list arguments)
{
    char *printed = NULL;
    int length = vasprintf(&printed, format, arguments);
    if (length < 0) {
        exit_for_memory();
    }
    char *text = memcpy(scratch_allocate((size_t)length + 1, 1), printed, (size_t)length);
    free(printed);
    return text;
}

char *text_format(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = text_format_list(format, arguments);
    va_end(arguments);
    return text;
}

const char *path_join(const char *folder, const char *name)
{
    size_t length = strlen(folder);
    return text_format("%s%s%s", folder, length && folder[length - 1] != '/' ? "/" : "", name);
}

void text_list_add(text_list *list, const char *text)
{
    list->items = scratch_extend(list->items, list->count, sizeof *list->items);
    list->items[list->count++] = text;
}

bool text_list_has(const text_list *list, const char *text)
{
    bool is_there = false;
    for (size_t index = 0; index < list->count; index++) {
        is_there |= strcmp(list->items[index], text) == 0;
    }
    return is_there;
}

const char *text_list_join(const text_list *list, const char *separator)
{
    size_t size = 1;
    for (size_t index = 0; index < list->count; index++) {
        size += strlen(separator) + strlen(list->items[index]);
    }
    char *joined = scratch_allocate(size, 1);
    char *end = joined;
    for (size_t index = 0; index < list->count; index++) {
        end = stpcpy(stpcpy(end, index ? separator : ""), list->items[index]);
    }
    return joined;
}

const void *scratch_mark(void)
{
    return newest;
}

void scratch_rewind(const void *mark)
{
    while (newest != mark) {
        block *older = newest->older;
        free(newest);
        newest = older;
    }
}

void scratch_free(void)
{
    scratch_rewind(NULL);
}
