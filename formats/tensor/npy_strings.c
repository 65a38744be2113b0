#include "formats/tensor/npy_strings.h"

#include <inttypes.h>
#include <utf8proc.h>

#include "base/memory.h"
#include "base/tensor/string_tensor.h"
#include "formats/utf8.h"

/* ---- Reading ---- */

onr_status read_string_cell(string_cells cells, bool is_swapped, const unsigned char *cell,
                            text *scratch, onr_tensor *tensor, int64_t index)
{
    text_clear(scratch);
    text_append(scratch, cell, cells.is_unicode ? 0 : cells.width);
    for (size_t i = 0; cells.is_unicode && i < cells.width; i++) {
        uint32_t code = 0;
        memcpy(&code, cell + i * sizeof code, sizeof code);
        code = is_swapped ? __builtin_bswap32(code) : code;
        if (!utf8proc_codepoint_valid((utf8proc_int32_t)code)) {
            return fail(ONR_ERROR_FORMAT, "string %" PRId64 " holds U+%04X, which is no character",
                        index, (unsigned)code);
        }
        utf8proc_uint8_t encoded[4];
        text_append(scratch, encoded,
                    (size_t)utf8proc_encode_char((utf8proc_int32_t)code, encoded));
    }
    size_t size = scratch->bytes.count;
    while (size > 0 && scratch->bytes.items[size - 1] == '\0') {
        size--;
    }
    return scratch->has_failed ? fail_memory()
                               : onr_tensor_set_string(tensor, index, text_string(scratch), size);
}

/* ---- Writing ---- */

static onr_status choose_cells(const onr_tensor *tensor, string_cells *cells)
{
    bool is_unicode = true;
    size_t most_bytes = 1;
    int64_t most_characters = 1;
    for (int64_t i = 0; i < tensor->count; i++) {
        const onr_string string = tensor_strings(tensor)[i];
        if (string.size > 0 && string.bytes[string.size - 1] == '\0') {
            return fail(ONR_ERROR_UNSUPPORTED,
                        "string %" PRId64 " ends in a NUL, which .npy would drop; write a .pb file",
                        i);
        }
        most_bytes = string.size > most_bytes ? string.size : most_bytes;
        const int64_t characters = utf8_length(string);
        is_unicode &= characters >= 0;
        most_characters = characters > most_characters ? characters : most_characters;
    }
    *cells = (string_cells){is_unicode, is_unicode ? (size_t)most_characters : most_bytes};
    return ONR_OK;
}

static void fill_cell(string_cells cells, onr_string string, void *cell)
{
    if (cells.is_unicode) {
        for (int32_t *next = cell; string.size > 0; next++) {
            (void)utf8_take(&string, next);
        }
    } else if (string.size > 0) {
        memcpy(cell, string.bytes, string.size);
    }
}

onr_status write_string_cells(const onr_tensor *tensor, string_cells *cells, void **bytes)
{
    *bytes = NULL;
    onr_status status = choose_cells(tensor, cells);
    if (status != ONR_OK) {
        return status;
    }
    char *all = memory_allocate((size_t)tensor->count, cell_size(*cells));
    for (int64_t i = 0; all && i < tensor->count; i++) {
        fill_cell(*cells, tensor_strings(tensor)[i], all + (size_t)i * cell_size(*cells));
    }
    *bytes = all;
    return all ? ONR_OK : fail_memory();
}
