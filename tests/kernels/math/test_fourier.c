/* The FFT against the definition of the transform. */
#include <math.h>

#include "graph/ops/fourier.h"
#include "tests/kernels/fixture.h"

/* The DFT by its definition, as a matmul with a matrix of cosines and sines. */
static value by_definition(value x, const fourier *wanted)
{
    graph *g = x->graph;
    const int64_t length = wanted->length->present;
    const int64_t parts = x->shape.sizes[2]->present;
    const int64_t extents[] = {x->shape.sizes[1]->present * parts,
                               wanted->count->present * wanted->parts};
    onr_tensor *matrix = NULL;
    REQUIRE_OK(onr_tensor_create(ONR_TYPE_FLOAT64, 2, extents, &matrix));
    for (int64_t i = 0; i < matrix->count; i++) {
        const int64_t from = i / extents[1];
        const int64_t to = i % extents[1];
        const int64_t turn = (from / parts) * (to / wanted->parts) % length;
        const double angle = (wanted->is_inverse ? 2 : -2) * M_PI * (double)turn / (double)length;
        ((double *)matrix->data)[i] =
            cos(angle + M_PI_2 * (double)(from % parts - to % wanted->parts));
    }
    const shape flat = {2, {x->shape.sizes[0], dim_constant(g->dims, extents[0])}};
    const shape result = {3,
                          {x->shape.sizes[0], wanted->count, dim_constant(g->dims, wanted->parts)}};
    value spectrum =
        ir_matmul(ir_reshape(ir_cast(x, ONR_TYPE_FLOAT64), &flat), ir_constant(g, matrix));
    onr_tensor_release(matrix);
    return ir_reshape(spectrum, &result);
}

TEST(fourier, every_radix_and_the_chirp_follow_the_definition)
{
    static const int64_t lengths[] = {1, 2, 3, 4, 5, 8, 30, 31, 37, 49, 74, 143, 240};
    for (size_t i = 0; i < 2 * COUNT_OF(lengths); i++) {
        const int64_t length = lengths[i / 2];
        const bool is_partial = i % 2;
        fixture f = {.expects_zeros = true, .absolute = 2e-13};
        fixture_open(&f, "length %d, form %zu", (int)length, i % 2);
        const int64_t parts = is_partial && i % 4 == 1 ? 1 : 2;
        const sizes stored = SIZES(parts, is_partial ? (length + 1) / 2 : length, 3);
        value x = ir_swap_axes(fixture_typed_input(&f, ONR_TYPE_FLOAT64, stored), 0, 2);
        const fourier wanted = {dim_constant(f.dims, length),
                                dim_constant(f.dims, is_partial ? length / 2 + 1 : length),
                                is_partial ? 3 - (int)parts : 2, i % 3 == 0};
        fixture_check(&f, ir_subtract(ir_fourier(x, &wanted), by_definition(x, &wanted)));
    }
}

TEST(fourier, many_rows_are_shared_among_threads_and_an_empty_signal_is_zeros)
{
    static const int64_t counts[] = {0, 400};
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        fixture f = {.absolute = 1e-12, .relative = 0x1p-23, .expected_kernel = "fourier"};
        fixture_open(&f, "%d samples", (int)counts[i]);
        value x = fixture_batched_input(&f, SIZES(3, 15, counts[i], 1));
        const fourier wanted = {dim_constant(f.dims, 400), dim_constant(f.dims, 201), .parts = 2};
        fixture_check(&f, ir_fourier(x, &wanted));
    }
}
