#include "kernels/gemm/block_quantized/packing.h"

#include <string.h>

#include "base/arithmetic.h"
#include "kernels/data/copy.h"
#include "kernels/loop_nest.h"
#include "runtime/view.h"

enum {
    WORD = sizeof(uint32_t)
};

typedef struct packing {
    const view *source;
    int64_t width; /* Of a panel. */
    int64_t words;
    char *packed;
} packing;

int64_t packed_words(onr_type type, int64_t count)
{
    return type == ONR_TYPE_UINT8 ? divide_up(count, WORD) : count;
}

static size_t packed_size(const view *source, int64_t width)
{
    const int64_t words = packed_words(source->type, source->shape[1]);
    return (size_t)(round_up(source->shape[0], width) * words * WORD);
}

static void transpose_bytes(const view *rows, char *panel, int64_t width)
{
    const int64_t length = rows->shape[1];
    const char *bytes = rows->data;
    if (length % WORD == 0) {
        copy_matrix(WORD, length / WORD, rows->shape[0], (matrix){panel, width, 1},
                    (matrix){rows->data, 1, length / WORD});
        return;
    }
    for (int64_t row = 0; row < rows->shape[0]; row++) {
        for (int64_t i = 0; i < length; i++) {
            panel[(i / WORD * width + row) * WORD + i % WORD] = bytes[row * length + i];
        }
    }
}

static void pack_panel(const packing *p, int64_t first_row)
{
    const view rows =
        view_slice(p->source, 0, first_row, smaller(p->width, p->source->shape[0] - first_row));
    char *panel = p->packed + first_row * p->words * WORD;
    if (rows.shape[0] < p->width || rows.shape[1] != p->words) {
        memset(panel, 0, (size_t)(p->words * p->width * WORD));
    }
    const view floats = {panel, ONR_TYPE_FLOAT32, 2, {rows.shape[0], p->words}, {1, p->width}};
    if (rows.type == ONR_TYPE_UINT8) {
        transpose_bytes(&rows, panel, p->width);
    } else if (rows.type == ONR_TYPE_FLOAT32) {
        copy_view(&floats, &rows, NULL);
    } else {
        view_copy(&floats, &rows);
    }
}

static void pack_panels(void *argument, int64_t first, int64_t end, int worker)
{
    (void)worker;
    const packing *p = argument;
    for (int64_t panel = first; panel < end; panel++) {
        pack_panel(p, panel * p->width);
    }
}

static void pack(const view *source, int64_t width, void *packed, pool *workers)
{
    packing p = {source, width, packed_words(source->type, source->shape[1]), packed};
    run_ranges(workers, divide_up(source->shape[0], width), p.words * width, pack_panels, &p);
}

const packer code_packer = {packed_size, pack};
