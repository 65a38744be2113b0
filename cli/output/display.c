#include "cli/output/display.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "cli/unicode.h"

const char *sizes_text(int count, const int64_t *sizes)
{
    text_list parts = {0};
    for (int axis = 0; axis < count; axis++) {
        text_list_add(&parts, text_format("%" PRId64, sizes[axis]));
    }
    return text_format("[%s]", text_list_join(&parts, ","));
}

/* Moves the library's text to scratch. */
static const char *take_text(onr_status status, char *const *described)
{
    if (status != ONR_OK) {
        exit_for_memory();
    }
    const char *copy = text_format("%s", *described);
    onr_text_release(*described);
    return copy;
}

const char *tensor_text(const onr_tensor *tensor)
{
    char *described = NULL;
    return take_text(onr_tensor_describe(tensor, &described), &described);
}

const char *port_text(const onr_port *port)
{
    const char *type = onr_type_name(onr_port_type(port));
    if (onr_port_item(port, 1)) {
        return text_format("map from %s to %s",
                           onr_type_name(onr_port_type(onr_port_item(port, 0))),
                           onr_type_name(onr_port_type(onr_port_item(port, 1))));
    }
    if (onr_port_item(port, 0)) {
        return text_format("%s of %s", type, port_text(onr_port_item(port, 0)));
    }
    if (onr_port_rank(port) < 0) {
        return text_format("%s of any shape", type);
    }
    text_list parts = {0};
    for (int axis = 0; axis < onr_port_rank(port); axis++) {
        int64_t size = onr_port_size(port, axis);
        const char *name =
            size < 0 ? onr_port_size_name(port, axis) : text_format("%" PRId64, size);
        text_list_add(&parts, name[0] ? name : "?");
    }
    return text_format("%s [%s]", type, text_list_join(&parts, ","));
}

const char *string_text(onr_string string)
{
    char *spelled = scratch_allocate(string.size + 1, strlen("\\x00"));
    char *next = spelled;
    for (size_t index = 0; index < string.size; index++) {
        if (string.bytes[index]) {
            *next++ = string.bytes[index];
        } else {
            next = stpcpy(next, "\\x00");
        }
    }
    return spelled;
}

const char *element_text(const onr_tensor *tensor, int64_t index, int digits)
{
    char *described = NULL;
    return printable(
        take_text(onr_tensor_describe_element(tensor, index, digits, &described), &described));
}

const char *quantity_text(double quantity, const char *unit)
{
    static const char *const prefixes[] = {"", "k", "M", "G", "T", "P", "E"};
    size_t power = 0;
    while (quantity >= 999.5 && power + 1 < COUNT_OF(prefixes)) {
        quantity /= 1000;
        power++;
    }
    return text_format("%.3g%s%s%s", quantity, power || unit[0] ? " " : "", prefixes[power], unit);
}

const char *count_text(int64_t count, const char *noun)
{
    return text_format("%" PRId64 " %s%s", count, noun, count == 1 ? "" : "s");
}

void table_add_row(text_table *table, ...)
{
    va_list cells;
    va_start(cells, table);
    for (const char *column = table->alignments; *column; column++) {
        text_list_add(&table->cells, printable(va_arg(cells, const char *)));
    }
    va_end(cells);
}

static void print_row(const text_table *table, const char *const *cells, const size_t *widths)
{
    /* Spaces wait for text to follow them, so that no line ends in any. */
    size_t spaces = 0;
    for (size_t column = 0; table->alignments[column]; column++) {
        size_t padding = widths[column] - count_characters(cells[column]);
        bool is_right = table->alignments[column] == 'r';
        spaces += is_right ? padding : 0;
        if (cells[column][0]) {
            printf("%*s%s", (int)spaces, "", cells[column]);
            spaces = 0;
        }
        spaces += (is_right ? 0 : padding) + (widths[column] ? 2 : 0);
    }
    putchar('\n');
}

void table_print(const text_table *table, const char *indent)
{
    size_t columns = strlen(table->alignments);
    size_t *widths = scratch_allocate(columns, sizeof *widths);
    for (size_t first = 0; first < table->cells.count; first += columns) {
        for (size_t column = 0; column < columns; column++) {
            size_t width = count_characters(table->cells.items[first + column]);
            widths[column] = width > widths[column] ? width : widths[column];
        }
    }
    for (size_t first = 0; first < table->cells.count; first += columns) {
        fputs(indent, stdout);
        print_row(table, table->cells.items + first, widths);
    }
}
