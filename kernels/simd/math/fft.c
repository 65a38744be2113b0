/* A mixed-radix Stockham FFT. Each pass takes one factor out of the length and leaves its results
 * in order, so there is no bit reversal. Lengths with a large prime factor use Bluestein's
 * algorithm. */
#include "graph/ops/fourier.h"
#include "kernels/simd/math/math.h"

typedef struct fft_number {
    double_vector real;
    double_vector imaginary;
} fft_number;

/* ---- Complex numbers ---- */

INLINE fft_number sum_of(fft_number a, fft_number b)
{
    return (fft_number){a.real + b.real, a.imaginary + b.imaginary};
}

INLINE fft_number difference_of(fft_number a, fft_number b)
{
    return (fft_number){a.real - b.real, a.imaginary - b.imaginary};
}

INLINE fft_number product_of(fft_number a, fft_factor b)
{
    return (fft_number){a.real * b.real - a.imaginary * b.imaginary,
                        a.real * b.imaginary + a.imaginary * b.real};
}

INLINE fft_number scaled(fft_number a, double factor)
{
    return (fft_number){a.real * factor, a.imaginary * factor};
}

INLINE fft_number times_i(fft_number a)
{
    return (fft_number){-a.imaginary, a.real};
}

INLINE fft_number conjugate(fft_number a)
{
    return (fft_number){a.real, -a.imaginary};
}

/* ---- Transforms of one radix, from x to y ---- */

INLINE void transform_two(const fft_number *x, fft_number *y)
{
    y[0] = sum_of(x[0], x[1]);
    y[1] = difference_of(x[0], x[1]);
}

INLINE void transform_four(const fft_number *x, fft_number *y)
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
INLINE void transform_odd(int radix, const fft_factor *roots, const fft_number *x, fft_number *y)
{
    y[0] = x[0];
#pragma GCC unroll 2
    for (int k = 1; 2 * k < radix; k++) {
        fft_number cosines = x[0];
        fft_number sines = {0};
#pragma GCC unroll 2
        for (int j = 1; 2 * j < radix; j++) {
            const fft_factor root = roots[j * k % radix];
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
    const fft_factor *roots;
    const fft_number *from;
    fft_number *to;
    int64_t done;
    int64_t left;
} pass;

INLINE void run_butterfly(int radix, const pass *p, const fft_factor *own_roots, int64_t part,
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

INLINE void run_pass(int radix, pass p)
{
    fft_factor own_roots[LARGEST_RADIX];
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

/* ---- Rows. The inverse exchanges the two parts on the way in and on the way out. ---- */

INLINE double_vector *part_of(fft_number *number, bool is_real)
{
    return is_real ? &number->real : &number->imaginary;
}

INLINE void load_part(const fft_job *job, bool is_double, int64_t part, fft_number *signal)
{
    const fft_rows x = job->input;
    for (int64_t j = 0; j < x.count; j++) {
        const int64_t place = j * x.stride + part * x.part_stride;
        double_vector numbers = {0};
        UNROLLED
        for (int lane = 0; lane < DOUBLE_LANES; lane++) {
            numbers[lane] = is_double ? ((const double *)x.starts[lane])[place]
                                      : ((const float *)x.starts[lane])[place];
        }
        *part_of(&signal[j], part == job->is_inverse) = numbers;
    }
}

INLINE void store_part(const fft_job *job, bool is_double, int64_t part, fft_number *spectrum)
{
    const fft_rows y = job->output;
    const int64_t rows = job->rows;
    const double *numbers = (const double *)part_of(spectrum, part == job->is_inverse);
    for (int64_t k = 0; k < y.count; k++, numbers += 2 * DOUBLE_LANES) {
        const int64_t place = k * y.stride + part * y.part_stride;
        UNROLLED
        for (int lane = 0; lane < DOUBLE_LANES; lane++) {
            if (lane < rows && is_double) {
                ((double *)y.starts[lane])[place] = numbers[lane];
            } else if (lane < rows) {
                ((float *)y.starts[lane])[place] = (float)numbers[lane];
            }
        }
    }
}

void FOR_ISA(fourier_transform)(const fft_job *job)
{
    const fft_tables *tables = job->tables;
    fft_number *buffers[] = {job->scratch, (fft_number *)job->scratch + tables->span};
    const int64_t filled = job->input.parts == 2 ? job->input.count : 0;
    memset(buffers[0] + filled, 0, (size_t)(tables->length - filled) * sizeof(fft_number));
    for (int64_t part = 0; part < job->input.parts; part++) {
        if (job->is_double) {
            load_part(job, true, part, buffers[0]);
        } else {
            load_part(job, false, part, buffers[0]);
        }
    }
    (tables->chirp ? convolve_with_chirp : run_passes)(tables, buffers);
    for (int64_t part = 0; part < job->output.parts; part++) {
        if (job->is_double) {
            store_part(job, true, part, buffers[0]);
        } else {
            store_part(job, false, part, buffers[0]);
        }
    }
}
