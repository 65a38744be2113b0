/* The interpolation kernels behind Resize and GridSample. */
#include "graph/composites/resampling.h"
#include "tests/kernels/fixture.h"

/* Each is from `lowest` to below `end`. */
static value scattered_places(fixture *f, sizes wanted, int64_t lowest, int64_t end)
{
    value places = fixture_typed_input(f, ONR_TYPE_INT64, wanted);
    const onr_tensor *tensor = f->tensors[f->count - 1];
    for (int64_t i = 0; i < tensor->count; i++) {
        ((int64_t *)tensor->data)[i] = lowest + (i * i + 7 * i / 3 + f->count) % (end - lowest);
    }
    return places;
}

TEST(tuned_resampling, along_any_axis_in_either_layout)
{
    const sizes image = SIZES(2, 19, 6, 11);
    for (int i = 0; i < 2 * 4 * 3; i++) {
        const int axis = i / 2 % 4;
        const int64_t taps = 1 + i / 8;
        fixture f = {.absolute = taps > 1 ? 1e-6 : 0, .expected_kernel = "resample"};
        fixture_open(&f, "layout %d, axis %d, %d taps", i % 2, axis, (int)taps);
        value x = i % 2 ? fixture_image(&f, image) : fixture_batched_input(&f, image);
        const sizes points = taps > 1 ? SIZES(23, taps) : SIZES(23);
        value places = scattered_places(&f, points, 0, image.of[axis]);
        fixture_check(&f,
                      ir_resample(x, axis, places, taps > 1 ? fixture_input(&f, points) : NULL));
    }
}

TEST(tuned_resampling, at_points_inside_and_outside)
{
    for (int64_t taps = 1; taps <= MOST_SAMPLE_TAPS; taps++) {
        fixture f = {.absolute = 2e-6, .expected_kernel = "sample"};
        fixture_open(&f, "%d taps", (int)taps);
        value x = fixture_input(&f, SIZES(3, 5, 7, 24 * taps - 23));
        const sizes down = SIZES(3, 211, taps);
        const sizes across = SIZES(3, 211, taps == 3 ? 2 : taps);
        const value places[] = {scattered_places(&f, down, -1, 5),
                                scattered_places(&f, across, -1, 7)};
        const value weights[] = {fixture_input(&f, down), fixture_input(&f, across)};
        fixture_check(&f, ir_sample(x, places, weights));
    }
}
