/* Makes text from files safe to show. A model's names are any bytes at all. Results are scratch, or
 * the argument itself. */
#ifndef CLI_UNICODE_H
#define CLI_UNICODE_H

#include <stdbool.h>
#include <stddef.h>

bool is_utf8(const char *text);

/* Spells as \xNN each byte that isn't UTF-8. */
const char *as_utf8(const char *text);

/* Does so too for what a terminal would obey: controls, and marks that reverse the text. */
const char *printable(const char *text);

/* The same, but keeps newlines. */
const char *printable_lines(const char *text);

/* Gives the NFC of the text, in which names that look alike are equal. Text that isn't UTF-8 stays
 * as it is. */
const char *composed_text(const char *text);

size_t count_characters(const char *utf8);

#endif
