/* The interpolation kernels behind Resize, GridSample and RoiAlign. */
#include <math.h>

#include "base/tensor/types.h"
#include "graph/composites/regions.h"
#include "graph/composites/resampling.h"
#include "tests/kernels/fixture.h"

static value image_in_layout(fixture *f, onr_type type, sizes wanted, bool is_channels_last)
{
    if (!is_channels_last) {
        return fixture_typed_input(f, type, wanted);
    }
    sizes stored = wanted;
    for (int axis = 1; axis < wanted.rank; axis++) {
        stored.of[axis] = wanted.of[axis + 1 < wanted.rank ? axis + 1 : 1];
    }
    return ir_move_axis(fixture_typed_input(f, type, stored), wanted.rank - 1, 1);
}

/* ---- Along axes ---- */

typedef struct resampling_form {
    int64_t taps; /* 0 for one without a weight. */
    onr_type weight_type;
    bool is_scattered; /* Otherwise the places ascend, as in a resize. */
} resampling_form;

/* The weights are multiples of a quarter, so that sums of integers are exact. */
static resampled_axis random_axis(fixture *f, value x, int axis, int64_t points,
                                  resampling_form form)
{
    const int64_t size = x->shape.sizes[axis]->present;
    const sizes table_sizes = SIZES(form.taps > 0 ? form.taps : 1, points);
    resampled_axis along = {axis, fixture_typed_input(f, ONR_TYPE_INT64, table_sizes), NULL};
    const onr_tensor *places = f->tensors[f->count - 1];
    for (int64_t i = 0; i < places->count; i++) {
        const int64_t place =
            form.is_scattered ? i * i + 7 * i / 3 : i % points * size / points + i / points;
        ((int64_t *)places->data)[i] = form.taps > 2 && i % 11 == 5 ? -1 : place % size;
    }
    if (form.taps > 0) {
        value weights = fixture_typed_input(f, form.weight_type, table_sizes);
        along.weights = ir_times(ir_unary(OP_ROUND, ir_times(weights, 5)), 0.25);
    }
    return along;
}

TEST(tuned_resampling, along_any_axes_in_either_layout)
{
    static const int64_t taps[] = {0, 2, 5};
    for (int i = 0; i < 2 * 15 * 3; i++) {
        const axis_set chosen = 1 + (axis_set)i / 2 % 15;
        const resampling_form form = {taps[i / 30], ONR_TYPE_FLOAT32, i % 3 == 0};
        fixture f = {.absolute = form.taps > 0 ? 5e-5 : 0, .expected_kernel = "resample"};
        fixture_open(&f, "layout %d, axes %u, %d taps", i % 2, chosen, (int)form.taps);
        value x = image_in_layout(&f, ONR_TYPE_FLOAT32, SIZES(2, 9, 6, 21), i % 2);
        resampled_axis axes[4];
        int count = 0;
        for (int axis = 0; axis < 4; axis++) {
            if (chosen & axis_bit(axis)) {
                axes[count++] = random_axis(&f, x, axis, axis == 3 ? 37 : 3 + 2 * axis, form);
            }
        }
        /* An enlarged output is computed planar, so channels-last needs an output that is so. */
        value y = ir_resample(x, count, axes);
        fixture_check(&f, i % 2 && i / 30 != 1 ? ir_move_axis(y, 1, 3) : y);
    }
}

TEST(tuned_resampling, in_several_tiles_and_any_type)
{
    const struct {
        onr_type type;
        resampling_form form;
        sizes image; /* Its middle axes are resampled. */
        int64_t points[2];
    } cases[] = {
        {ONR_TYPE_FLOAT32, {2, ONR_TYPE_FLOAT32, false}, SIZES(2, 9, 900, 1), {19, 2100}},
        {ONR_TYPE_FLOAT32, {4, ONR_TYPE_FLOAT32, true}, SIZES(1, 40, 700, 1), {140, 33}},
        {ONR_TYPE_FLOAT64, {2, ONR_TYPE_FLOAT64, false}, SIZES(1, 7, 300, 1), {9, 97}},
        {ONR_TYPE_UINT8, {2, ONR_TYPE_FLOAT32, false}, SIZES(1, 40, 3000, 3), {20, 700}},
        {ONR_TYPE_INT8, {4, ONR_TYPE_FLOAT32, false}, SIZES(2, 5, 6, 70), {11, 35}},
        {ONR_TYPE_INT32, {2, ONR_TYPE_FLOAT64, false}, SIZES(3, 5, 9, 2), {8, 20}},
        {ONR_TYPE_UINT8, {6, ONR_TYPE_FLOAT32, false}, SIZES(3, 30, 90, 1), {8, 20}},
        {ONR_TYPE_UINT8, {0}, SIZES(2, 9, 45, 1), {18, 91}},
        {ONR_TYPE_BOOL, {0}, SIZES(2, 9, 450, 3), {4, 23}},
        {ONR_TYPE_INT8, {0}, SIZES(1, 4, 5, 12), {9, 7}},
        {ONR_TYPE_INT16, {0}, SIZES(1, 4, 50, 1), {9, 71}},
        {ONR_TYPE_INT64, {0}, SIZES(1, 4, 50, 1), {9, 71}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        fixture f = {.absolute = cases[i].type == ONR_TYPE_FLOAT32 ? 5e-6 : 1e-13,
                     .expected_kernel = "resample"};
        fixture_open(&f, "case %zu", i);
        value x = fixture_typed_input(&f, cases[i].type, cases[i].image);
        const resampled_axis axes[] = {random_axis(&f, x, 1, cases[i].points[0], cases[i].form),
                                       random_axis(&f, x, 2, cases[i].points[1], cases[i].form)};
        fixture_check(&f, ir_resample(x, 2, axes));
    }
}

/* ---- At points ---- */

/* Multiples of an eighth from `middle - reach` to `middle + reach`, so that ties occur. */
static value random_positions(fixture *f, onr_type type, sizes wanted, double middle, double reach)
{
    value positions = fixture_typed_input(f, type, wanted);
    const onr_tensor *tensor = f->tensors[f->count - 1];
    for (int64_t i = 0; i < tensor->count; i++) {
        const double position = middle + round(8 * reach * tensor_double(tensor, i)) / 8;
        store_doubles(type, element_address(tensor, i), 1, 1, &position);
    }
    return positions;
}

TEST(tuned_sampling, every_mode_padding_and_rank)
{
    const sizes images[] = {SIZES(2, 1, 9), SIZES(2, 3, 5, 7), SIZES(1, 37, 4, 6),
                            SIZES(1, 9, 3, 1, 4)};
    for (int i = 0; i < 9 * 4 * 2; i++) {
        const sampler how = {(sampling_mode)(i % 3), (sampling_padding)(i / 3 % 3), i % 2};
        const sizes image = images[i / 9 % 4];
        const onr_type type = i % 5 == 0 ? ONR_TYPE_FLOAT64 : ONR_TYPE_FLOAT32;
        fixture f = {.absolute = i % 5 == 0 ? 1e-13 : 3e-6, .expected_kernel = "sample"};
        fixture_open(&f, "form %d", i);
        value x = image_in_layout(&f, type, image, i >= 36);
        const sizes points = SIZES(image.of[0], i % 7 == 0 ? 3 : 271);
        value positions[3];
        for (int axis = 2; axis < image.rank; axis++) {
            positions[axis - 2] = random_positions(&f, type, points, 2, 12.0 / (1 + i % 4));
        }
        store_doubles(type, f.tensors[f.count - 1]->data, 1, 2, (const double[]){NAN, INFINITY});
        const bool has_factors = how.mode == SAMPLE_LINEAR && i % 2;
        value y = ir_sample(x, positions,
                            has_factors ? fixture_typed_input(&f, type, points) : NULL, &how);
        fixture_check(&f, i % 4 < 2 ? y : ir_transpose(y));
    }
}

/* ---- Regions ---- */

TEST(tuned_regions, every_pooling_in_either_layout)
{
    /* Few regions of a large image are read in place, and many of a small one are transposed. */
    const sizes images[] = {SIZES(2, 1, 9, 8), SIZES(2, 85, 7, 9), SIZES(2, 9, 60, 70)};
    for (int i = 0; i < 3 * 3 * 2; i++) {
        const onr_type type = i % 4 == 3 ? ONR_TYPE_FLOAT64 : ONR_TYPE_FLOAT32;
        fixture f = {.absolute = i % 4 == 3 ? 1e-13 : 2e-6, .expected_kernel = "pool_regions"};
        fixture_open(&f, "form %d", i);
        const region_pooling pooling = (region_pooling)(i % 3);
        value x = image_in_layout(&f, type, images[i / 3 % 3], i >= 9);
        value numbers = fixture_typed_input(&f, ONR_TYPE_INT64, SIZES(13));
        regions r = {ir_binary(OP_REMAINDER, numbers, ir_scalar(numbers, 2)),
                     random_positions(&f, type, SIZES(2, 13), 2, 6),
                     .bin = random_positions(&f, type, SIZES(2, 13), 1.5, 1.5)};
        r.count = ir_unary(OP_CEIL, r.bin);
        if (pooling == REGION_LARGEST_ELEMENT) {
            r.first = ir_unary(OP_ROUND, r.first);
            r.count = ir_plus(r.count, 1);
        }
        dim most = dim_constant(f.dims, 4);
        fixture_check(&f, ir_pool_regions(x, &r, pooling, (const int64_t[]){3, 2}, 1,
                                          (const dim[]){element_count(numbers), most, most}));
    }
}
