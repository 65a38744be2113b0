/* Small blocks and strings that live until the program ends, so that nobody has to own them.
 * Running out of memory here ends the program with a message. */
#ifndef CLI_SCRATCH_H
#define CLI_SCRATCH_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>

#include "base/arena.h"

#define PRINTF_LIKE(format_index, first_argument) \
    __attribute__((format(printf, format_index, first_argument)))

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

_Noreturn void exit_for_memory(void);

/* Zeroed. */
void *scratch_allocate(size_t count, size_t size);

/* Gives a list of `count` items room for one more. It must have come from here, or be empty. */
void *scratch_extend(void *items, size_t count, size_t size);

char *text_format(const char *format, ...) PRINTF_LIKE(1, 2);
char *text_format_list(const char *format, va_list arguments) PRINTF_LIKE(1, 0);

const char *path_join(const char *folder, const char *name);

typedef struct text_list {
    const char **items;
    size_t count;
} text_list;

/* Keeps the pointer. */
void text_list_add(text_list *list, const char *text);
bool text_list_has(const text_list *list, const char *text);
const char *text_list_join(const text_list *list, const char *separator);

/* For loops that would otherwise grow: rewinding frees all that came after the mark. */
arena_mark scratch_mark(void);
void scratch_rewind(arena_mark mark);

/* Frees everything. */
void scratch_free(void);

#endif
