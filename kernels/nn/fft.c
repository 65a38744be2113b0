/* A mixed-radix Stockham FFT. Each pass takes one factor out of the length and leaves its results
 * in order, so there is no bit reversal. Lengths with a large prime factor use Bluestein's
 * algorithm. */
#include "kernels/nn/fft.h"

#include <math.h>
#include <string.h>

#include "graph/ops/fourier.h"

/* So that each radix gets loops of its own, unrolled. */
#define SPECIALISED static inline __attribute__((always_inline))

/* ---- Complex numbers ---- */

SPECIALISED fft_number sum_of(fft_number a, fft_number b)
{
    return (fft_number){a.real + b.real, a.imaginary + b.imaginary};
}

SPECIALISED fft_number difference_of(fft_number a, fft_number b)
{
    return (fft_number){a.real - b.real, a.imaginary - b.imaginary};
}

SPECIALISED fft_number product_of(fft_number a, fft_number b)
{
    return (fft_number){a.real * b.real - a.imaginary * b.imaginary,
                        a.real * b.imaginary + a.imaginary * b.real};
}

SPECIALISED fft_number scaled(fft_number a, fft_lanes factor)
{
    return (fft_number){a.real * factor, a.imaginary * factor};
}

SPECIALISED fft_number times_i(fft_number a)
{
    return (fft_number){-a.imaginary, a.real};
}

SPECIALISED fft_number conjugate(fft_number a)
{
    return (fft_number){a.real, -a.imaginary};
}

/* exp(-2 pi i turn / whole). Quarter turns are taken out first, which makes them exact. */
static fft_number root_of_unity(int64_t turn, int64_t whole)
{
    const int64_t quarters = (4 * turn + whole / 2) / whole;
    const double angle = M_PI_2 * (double)(4 * turn - quarters * whole) / (double)whole;
    fft_number root = {cos(angle) + (fft_lanes){0}, sin(angle) + (fft_lanes){0}};
    for (int64_t i = 0; i < quarters; i++) {
        root = times_i(root);
    }
    return conjugate(root);
}

/* ---- Transforms of one radix, from x to y ---- */

SPECIALISED void transform_two(const fft_number *x, fft_number *y)
{
    y[0] = sum_of(x[0], x[1]);
    y[1] = difference_of(x[0], x[1]);
}

SPECIALISED void transform_four(const fft_number *x, fft_number *y)
{
    const fft_number even_sum = sum_of(x[0], x[2]);
    const fft_number even_difference = difference_of(x[0], x[2]);
    const fft_number odd_sum = sum_of(x[1], x[3]);
    const fft_number odd_difference = times_i(difference_of(x[1], x[3]));
    y[0] = sum_of(even_sum, odd_sum);
    y[1] = difference_of(even_difference, odd_difference);
    y[2] = difference_of(even_sum, odd_sum);
    y[3] = sum_of(even_difference, odd_difference);
}

/* Opposite elements have conjugate twiddle factors, so their sum takes the cosine and their
 * difference the sine. `roots` are the roots of unity of the radix. */
SPECIALISED void transform_odd(int radix, const fft_number *roots, const fft_number *x,
                               fft_number *y)
{
    y[0] = x[0];
#pragma GCC unroll 2
    for (int k = 1; 2 * k < radix; k++) {
        fft_number cosines = x[0];
        fft_number sines = {0};
#pragma GCC unroll 2
        for (int j = 1; 2 * j < radix; j++) {
            const fft_number root = roots[j * k % radix];
            cosines = sum_of(cosines, scaled(sum_of(x[j], x[radix - j]), root.real));
            sines = sum_of(sines, scaled(difference_of(x[j], x[radix - j]), root.imaginary));
        }
        y[0] = sum_of(y[0], sum_of(x[k], x[radix - k]));
        y[k] = sum_of(cosines, times_i(sines));
        y[radix - k] = difference_of(cosines, times_i(sines));
    }
}

/* ---- Passes ---- */

/* It turns `done` transforms of length radix * left into done * radix of length `left`. */
typedef struct pass {
    const fft_number *roots;
    const fft_number *from;
    fft_number *to;
    int64_t done;
    int64_t left;
} pass;

SPECIALISED void run_butterfly(int radix, const pass *p, const fft_number *own_roots, int64_t part,
                               int64_t place)
{
    fft_number x[LARGEST_RADIX];
    fft_number y[LARGEST_RADIX];
#pragma GCC unroll 5
    for (int j = 0; j < radix; j++) {
        x[j] = p->from[(part * radix + j) * p->left + place];
    }
    if (radix == 2) {
        transform_two(x, y);
    } else if (radix == 4) {
        transform_four(x, y);
    } else {
        transform_odd(radix, own_roots, x, y);
    }
#pragma GCC unroll 5
    for (int k = 0; k < radix; k++) {
        const int64_t turn = k * p->done * place;
        p->to[(k * p->done + part) * p->left + place] =
            k == 0 || place == 0 ? y[k] : product_of(y[k], p->roots[turn]);
    }
}

SPECIALISED void run_pass(int radix, pass p)
{
    fft_number own_roots[LARGEST_RADIX];
    for (int j = 0; j < radix; j++) {
        own_roots[j] = p.roots[j * p.done * p.left];
    }
    for (int64_t part = 0; part < p.done; part++) {
        for (int64_t place = 0; place < p.left; place++) {
            run_butterfly(radix, &p, own_roots, part, place);
        }
    }
}

static void run_pass_of(int radix, pass p)
{
    switch (radix) {
    case 2:
        run_pass(2, p);
        break;
    case 3:
        run_pass(3, p);
        break;
    case 4:
        run_pass(4, p);
        break;
    case 5:
        run_pass(5, p);
        break;
    default:
        run_pass(radix, p);
    }
}

/* Over the whole span. It swaps the two buffers as it goes, so that the result ends in the
 * first. */
static void run_passes(const fft_tables *tables, fft_number *buffers[2])
{
    for (int64_t left = tables->span; left > 1;) {
        const int radix = fourier_radix(left);
        fft_number *written = buffers[1];
        run_pass_of(radix,
                    (pass){tables->roots, buffers[0], written, tables->span / left, left / radix});
        buffers[1] = buffers[0];
        buffers[0] = written;
        left /= radix;
    }
}

/* ---- Bluestein's method: j k = (j^2 + k^2 - (k - j)^2) / 2 makes the sum a convolution ---- */

static void prepare_chirp(const fft_tables *tables, fft_number *spare)
{
    const int64_t span = tables->span;
    fft_number *buffers[] = {spare, tables->filter};
    memset(spare, 0, (size_t)span * sizeof *spare);
    int64_t square = 0;
    for (int64_t j = 0; j < tables->length; j++) {
        tables->chirp[j] = root_of_unity(square, 2 * tables->length);
        spare[j] = scaled(conjugate(tables->chirp[j]), 1 / (double)span + (fft_lanes){0});
        spare[(span - j) % span] = spare[j];
        square = (square + 2 * j + 1) % (2 * tables->length);
    }
    run_passes(tables, buffers);
    memmove(tables->filter, buffers[0], (size_t)span * sizeof *spare);
}

/* The inverse transform is a forward one between conjugates. */
static void convolve_with_chirp(const fft_tables *tables, fft_number *buffers[2])
{
    for (int64_t j = 0; j < tables->span; j++) {
        buffers[0][j] =
            j < tables->length ? product_of(buffers[0][j], tables->chirp[j]) : (fft_number){0};
    }
    run_passes(tables, buffers);
    for (int64_t j = 0; j < tables->span; j++) {
        buffers[0][j] = conjugate(product_of(buffers[0][j], tables->filter[j]));
    }
    run_passes(tables, buffers);
    for (int64_t k = 0; k < tables->length; k++) {
        buffers[0][k] = product_of(conjugate(buffers[0][k]), tables->chirp[k]);
    }
}

/* ---- Whole transforms ---- */

onr_status fft_prepare(fft_tables *tables, int64_t length)
{
    if (tables->length == length) {
        return ONR_OK;
    }
    fft_release(tables);
    const int64_t span = fourier_span(length);
    const int64_t count = span == length ? span : 2 * span + length;
    fft_number *block = memory_allocate_aligned((size_t)count * sizeof *block);
    if (!block) {
        return fail_memory();
    }
    *tables = (fft_tables){.length = length, .span = span, .roots = block};
    if (span != length) {
        tables->filter = block + span;
        tables->chirp = block + 2 * span;
    }
    for (int64_t turn = 0; turn < span; turn++) {
        block[turn] = root_of_unity(turn, span);
    }
    if (!tables->chirp) {
        return ONR_OK;
    }
    fft_number *spare = memory_allocate_aligned((size_t)span * sizeof *spare);
    if (!spare) {
        fft_release(tables);
        return fail_memory();
    }
    prepare_chirp(tables, spare);
    memory_free(spare);
    return ONR_OK;
}

void fft_release(fft_tables *tables)
{
    memory_free(tables->roots);
    *tables = (fft_tables){0};
}

fft_number *fft_transform(const fft_tables *tables, fft_number *signal, fft_number *spare)
{
    fft_number *buffers[] = {signal, spare};
    (tables->chirp ? convolve_with_chirp : run_passes)(tables, buffers);
    return buffers[0];
}
