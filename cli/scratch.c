#include "cli/scratch.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/messages.h"

/* Uncounted, so that reaching --memory-limit still leaves room for the message. */
static arena scratch = {.is_uncounted = true};

void exit_for_memory(void)
{
    fputs("onnxrun: out of memory\n", stderr);
    exit(EXIT_REFUSED);
}

void *scratch_allocate(size_t count, size_t size)
{
    void *block = arena_allocate(&scratch, count, size);
    if (!block) {
        exit_for_memory();
    }
    return block;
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

arena_mark scratch_mark(void)
{
    return scratch.next;
}

void scratch_rewind(arena_mark mark)
{
    arena_rewind(&scratch, mark);
}

void scratch_free(void)
{
    arena_free(&scratch);
}
