#include "kernels/gemm/block_quantized/packing.h"

#include <string.h>

#include "base/arithmetic.h"
#include "base/tensor/types.h"
#include "graph/build.h"
#include "kernels/data/copy.h"
#include "kernels/gemm/panels.h"
#include "kernels/loop_nest.h"
#include "kernels/simd/block_quantized/loops.h"
#include "runtime/view.h"

enum {
    WORD = sizeof(uint32_t),
    LEAST_NARROWED_SCALES = 4096
};

/* What the packer's variant holds. */
typedef union layout {
    struct {
        uint32_t words; /* In a row. */
        uint16_t width; /* Of a panel. */
        bool is_high_first;
        bool keeps_halves;
    };
    int64_t variant;
} layout;

typedef struct packing {
    const view *source;
    layout wanted;
    char *packed;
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

static int64_t matrix_count(const view *source)
{
    return source->rank > 2 ? source->shape[0] : 1;
}

static int64_t panels_per_matrix(const view *source, layout wanted)
{
    return divide_up(source->shape[source->rank - 2], wanted.width);
}

/* Of the words of a panel. */
static onr_type word_type(onr_type source, layout wanted)
{
    if (!onr_type_is_floating(source)) {
        return ONR_TYPE_UINT32;
    }
    return wanted.keeps_halves && is_half(source) ? source : ONR_TYPE_FLOAT32;
}

static size_t size_of_panels(const view *source, int64_t variant)
{
    const layout wanted = {.variant = variant};
    return (size_t)(matrix_count(source) * panels_per_matrix(source, wanted)) * wanted.width *
           wanted.words * onr_type_size(word_type(source->type, wanted));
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

/* The rows of a panel, which is counted through all the matrices. */
static view rows_of_panel(const packing *p, int64_t index)
{
    const int64_t panels = panels_per_matrix(p->source, p->wanted);
    const int64_t first_row = index % panels * p->wanted.width;
    const int axis = p->source->rank - 2;
    const view one = axis > 0 ? view_slice(p->source, 0, index / panels, 1) : *p->source;
    const view rows =
        view_slice(&one, axis, first_row, smaller(p->wanted.width, one.shape[axis] - first_row));
    return (view){rows.data,
                  rows.type,
                  2,
                  {rows.shape[axis], rows.shape[axis + 1]},
                  {rows.strides[axis], rows.strides[axis + 1]}};
}

static void pack_panel(const packing *p, int64_t index)
{
    const int64_t width = p->wanted.width;
    const int64_t words = p->wanted.words;
    const view rows = rows_of_panel(p, index);
    const onr_type type = word_type(rows.type, p->wanted);
    const size_t size = (size_t)(words * width) * onr_type_size(type);
    void *panel = p->packed + (size_t)index * size;
    memset(panel, 0, size);
    const view floats = {panel, type, 2, {rows.shape[0], words}, {1, width}};
    if (!onr_type_is_floating(rows.type)) {
        pack_codes(&rows, panel, p->wanted);
    } else if (rows.type == type) {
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
        pack_panel(p, panel);
    }
}

static void pack(const view *source, int64_t variant, void *packed, pool *workers)
{
    packing p = {source, {.variant = variant}, packed};
    run_ranges(workers, matrix_count(source) * panels_per_matrix(source, p.wanted),
               (int64_t)p.wanted.words * p.wanted.width, pack_panels, &p);
}

/* Of the first matrix. Only some types are packed as they are. */
static packed_line find_row(const view *source, int64_t variant, int64_t row)
{
    const layout wanted = {.variant = variant};
    const bool has_bytes = source->type == ONR_TYPE_UINT8 && !wanted.is_high_first;
    const int64_t run = has_bytes ? WORD : word_type(source->type, wanted) == source->type;
    const int64_t word = row / wanted.width * wanted.width * wanted.words + row % wanted.width;
    return (packed_line){.axis = 1, .offset = word * run, .run = run, .stride = wanted.width * run};
}

static const packer code_packer = {size_of_panels, pack, .find_line = find_row};
static const packer scale_packer = {size_of_panels, pack, LEAST_NARROWED_SCALES, find_row};

static onr_status run_packing(const kernel_call *call)
{
    const layout *wanted = call->parameters;
    pack(&call->views[1], wanted->variant, call->views[0].data, call->workers);
    return ONR_OK;
}

static const kernel packing_kernel = {"pack", .run = run_packing};

/* With room for `count` numbers in a row. */
static placement lower_part(const simd *isa, lowering *l, value x, value part, int64_t count,
                            bool may_be_half)
{
    const block_format format = block_weight_of(x).format;
    layout wanted = {.variant = 0};
    wanted.words = (uint32_t)packed_words(part->type, format.bits, count);
    wanted.width = (uint16_t)isa->panel_columns;
    wanted.is_high_first = format.codebook != CODEBOOK_NONE;
    if (lower_is_weight(l, part)) {
        wanted.keeps_halves = may_be_half;
        return lower_packed(l, part, may_be_half ? &scale_packer : &code_packer, wanted.variant);
    }
    shape panels = part->shape;
    dim *sizes = panels.sizes + panels.rank - 2;
    sizes[0] = dim_constant(x->graph->dims, round_up(sizes[0]->present, wanted.width));
    sizes[1] = dim_constant(x->graph->dims, wanted.words);
    const axis_order order = order_row_major();
    const placement placements[] = {lower_temporary(l, ONR_TYPE_UINT32, &panels, &order),
                                    lower_operand(l, part)};
    lower_emit(l, &packing_kernel, x, &wanted, sizeof wanted, placements, COUNT_OF(placements));
    return placements[0];
}

int lower_block_weight(const simd *isa, lowering *l, value x, placement parts[MAX_PACKED_PARTS])
{
    const block_weight w = block_weight_of(x);
    const int64_t blocks = w.scales->shape.sizes[w.scales->shape.rank - 1]->present;
    int count = 0;
    parts[count++] = lower_part(isa, l, x, w.codes, blocks * w.format.size, false);
    parts[count++] = lower_part(isa, l, x, w.scales, blocks, widens_quickly(isa));
    if (w.zero_points) {
        parts[count++] = lower_part(isa, l, x, w.zero_points, blocks, false);
    }
    return count;
}
