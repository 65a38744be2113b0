/* NumPy's strings of a fixed width, which are padded with NULs: kind S holds bytes, and kind U
 * holds UTF-32, which a tensor has as UTF-8. */
#ifndef FORMATS_TENSOR_NPY_STRINGS_H
#define FORMATS_TENSOR_NPY_STRINGS_H

#include "base/tensor/tensor.h"
#include "base/text.h"

typedef struct string_cells {
    bool is_unicode;
    size_t width; /* In characters. */
} string_cells;

static inline size_t cell_size(string_cells cells)
{
    return cells.width * (cells.is_unicode ? sizeof(uint32_t) : 1);
}

/* Sets an element of a tensor from one cell. `scratch` is the caller's, to be used again. */
onr_status read_string_cell(string_cells cells, bool is_swapped, const unsigned char *cell,
                            text *scratch, onr_tensor *tensor, int64_t index);

/* Chooses the cells, of kind U if all the text is UTF-8, and sets `bytes` to them, for
 * memory_free(). */
onr_status write_string_cells(const onr_tensor *tensor, string_cells *cells, void **bytes);

#endif
