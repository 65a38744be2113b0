/* Packing of B, the right-hand matrix of a GEMM. Its columns are cut into panels as wide as the
 * microkernel, and each panel is stored row after row. The last panel is only as wide as its
 * columns need, padded with zeros to whole vectors. */
#ifndef KERNELS_GEMM_PANELS_H
#define KERNELS_GEMM_PANELS_H

#include "kernels/gemm/rounded/formats.h"
#include "runtime/backend.h"

enum {
    ONE_PANEL = 0, /* As panel_form.columns: one panel holds all the columns. */
    STRIP_ROWS = 16
};

typedef struct panel_form {
    int64_t lanes;
    int64_t columns;
} panel_form;

static inline panel_form gemm_panels(const simd *isa)
{
    return (panel_form){isa->lanes, isa->panel_columns};
}

/* Plain C takes longer to widen 16-bit floats than to read twice the bytes. */
static inline bool widens_quickly(const simd *isa)
{
    return isa != &simd_plain;
}

/* The elements in one packed matrix. The panel from column c on starts at c * depth. */
int64_t panels_size(panel_form form, int64_t depth, int64_t columns);

/* The elements in a row of the panel that starts at this column. */
int64_t panel_width(panel_form form, int64_t column, int64_t columns);

/* The source's last axis is the columns, and the `depth_axes` before it are together the rows. Any
 * axes before those count matrices, which are packed one after another. */
void panels_pack(panel_form form, const view *source, int depth_axes, void *packed, pool *workers);
size_t panels_bytes(panel_form form, const view *source, int depth_axes);

/* Packs an A that is stored transposed, without transposing it. Its rows go in strips, as B's
 * columns do in panels, and the microkernel reads them with an a_step of STRIP_ROWS. `stride` is
 * the source's stride along K. */
void strips_pack(const float *source, int64_t stride, int64_t rows, int64_t depth, float *packed);
void strip_offsets(int64_t first_row, int64_t rows, int64_t depth, int64_t *offsets);

/* How an operand becomes matrices. A convolution's weight has a column for each channel of the
 * node's result. */
typedef enum depth_order {
    DEPTH_OF_MATRIX,        /* It is [..., depth, columns] already. */
    DEPTH_TAPS_OUTSIDE,     /* A matrix for each group, whose rows are the taps by the channels. */
    DEPTH_CHANNELS_OUTSIDE, /* The same, but its rows are the channels by the taps. */
    DEPTH_OF_ONE_TAP,       /* A matrix for each group and tap, whose rows are the channels. */
    DEPTH_OF_ONE_CHANNEL    /* Of a depthwise weight: one matrix, whose rows are the taps. */
} depth_order;

/* The second operand of x in panels: packed once if it is a weight, and otherwise by a step in each
 * run. The view has the operand's shape, and its strides are meaningless. For an input gradient the
 * taps are in reverse order. */
placement lower_panels(lowering *l, value x, panel_form form, depth_order depth);

/* The same, but a weight that is stored as 16-bit floats stays so, and a large one that fits them
 * exactly becomes so if it widens quickly. The type of the kernel's view tells. */
placement lower_stored_panels(const simd *isa, lowering *l, value x, panel_form form,
                              depth_order depth);

/* The same in a 16-bit format, where a row of words holds two rows of B. Any scales follow, as
 * gemm_column_words() describes. */
placement lower_rounded_panels(lowering *l, value x, panel_form form, depth_order depth,
                               cpu_precision precision);

#endif
