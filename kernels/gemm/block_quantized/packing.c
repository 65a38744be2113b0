#include "kernels/gemm/block_quantized/packing.h"

#include <string.h>

#include "base/arithmetic.h"
#include "base/tensor/types.h"
#include "kernels/data/copy.h"
#include "kernels/loop_nest.h"
#include "kernels/simd/block_quantized/loops.h"
#include "runtime/view.h"

enum {
    WORD = sizeof(uint32_t)
};

/* What the packer's variant holds. */
typedef union layout {
    struct {
        uint32_t words; /* In a row. */
        uint16_t width; /* Of a panel. */
        bool is_high_first;
    };
    int64_t variant;
} layout;

typedef struct packing {
    const view *source;
    layout wanted;
    uint32_t *packed;
} packing;

int64_t packed_words(onr_type type, int bits, int64_t count)
{
    return onr_type_is_floating(type) ? count : divide_up(count, WORD_BITS / bits);
}

uint8_t code_sign_bit(onr_type type)
{
    const compact_format *compact = compact_format_of(type);
    const bool is_signed = compact ? compact->kind == COMPACT_SIGNED : type == ONR_TYPE_INT8;
    return is_signed ? (uint8_t)(1 << (type_bits(type) - 1)) : 0;
}

static size_t panels_bytes(const view *source, int64_t variant)
{
    const layout wanted = {.variant = variant};
    return (size_t)round_up(source->shape[0], wanted.width) * wanted.words * WORD;
}

/* The panel is zeroed. */
static void join_elements(const view *rows, uint32_t *restrict panel, int64_t width)
{
    const int bits = type_bits(rows->type);
    const int per_word = WORD_BITS / bits;
    const int64_t count = rows->shape[0];
    const int64_t stride = rows->strides[0];
    for (int64_t k = 0; k < rows->shape[1]; k++) {
        const uint8_t *source = (const uint8_t *)rows->data + k * rows->strides[1];
        uint32_t *words = panel + k / per_word * width;
        const int shift = (int)(k % per_word) * bits;
        for (int64_t row = 0; row < count; row++) {
            words[row] |= (source[row * stride] & ((1U << bits) - 1)) << shift;
        }
    }
}

static void pack_codes(const view *rows, uint32_t *panel, layout wanted)
{
    const int bits = type_bits(rows->type);
    if (bits == 8 && rows->strides[1] == 1 && (rows->shape[1] | rows->strides[0]) % WORD == 0) {
        copy_matrix(WORD, rows->shape[1] / WORD, rows->shape[0],
                    (matrix){(char *)panel, wanted.width, 1},
                    (matrix){rows->data, 1, rows->strides[0] / WORD});
    } else {
        join_elements(rows, panel, wanted.width);
    }
    const uint32_t signs = code_sign_bit(rows->type) * (UINT32_MAX / ((1U << bits) - 1));
    const int64_t count = signs || wanted.is_high_first ? (int64_t)wanted.words * wanted.width : 0;
    for (int64_t i = 0; i < count; i++) {
        const uint32_t swapped = (panel[i] & 0x0f0f0f0fU) << 4 | (panel[i] >> 4 & 0x0f0f0f0fU);
        panel[i] = (wanted.is_high_first ? swapped : panel[i]) ^ signs;
    }
}

static void pack_panel(const packing *p, int64_t first_row)
{
    const int64_t width = p->wanted.width;
    const int64_t words = p->wanted.words;
    const view rows =
        view_slice(p->source, 0, first_row, smaller(width, p->source->shape[0] - first_row));
    uint32_t *panel = p->packed + first_row * words;
    memset(panel, 0, (size_t)(words * width * WORD));
    const view floats = {panel, ONR_TYPE_FLOAT32, 2, {rows.shape[0], words}, {1, width}};
    if (!onr_type_is_floating(rows.type)) {
        pack_codes(&rows, panel, p->wanted);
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
        pack_panel(p, panel * p->wanted.width);
    }
}

static void pack(const view *source, int64_t variant, void *packed, pool *workers)
{
    packing p = {source, {.variant = variant}, packed};
    run_ranges(workers, divide_up(source->shape[0], p.wanted.width),
               (int64_t)p.wanted.words * p.wanted.width, pack_panels, &p);
}

static const packer code_packer = {panels_bytes, pack};

static onr_status run_packing(const kernel_call *call)
{
    const layout *wanted = call->parameters;
    pack(&call->views[1], wanted->variant, call->views[0].data, call->workers);
    return ONR_OK;
}

static const kernel packing_kernel = {"pack", .run = run_packing};

placement lower_block_panels(const simd *isa, lowering *l, value x, value part, int64_t count)
{
    const block_format format = block_weight_of(x).format;
    layout wanted = {.variant = 0};
    wanted.words = (uint32_t)packed_words(part->type, format.bits, count);
    wanted.width = (uint16_t)isa->panel_columns;
    wanted.is_high_first = format.codebook != CODEBOOK_NONE;
    if (lower_is_weight(l, part)) {
        return lower_packed(l, part, &code_packer, wanted.variant);
    }
    const int64_t sizes[] = {round_up(part->shape.sizes[0]->present, wanted.width), wanted.words};
    const shape panels = shape_from_sizes(x->graph, COUNT_OF(sizes), sizes);
    const axis_order order = order_row_major();
    const placement placements[] = {lower_temporary(l, ONR_TYPE_UINT32, &panels, &order),
                                    lower_operand(l, part)};
    lower_emit(l, &packing_kernel, x, &wanted, sizeof wanted, placements, COUNT_OF(placements));
    return placements[0];
}
