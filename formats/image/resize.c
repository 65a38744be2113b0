/* Resampling, an axis at a time, with 8-bit pixels between the two passes. Pillow does the same,
 * and most vision models were trained on its results. */
#include "formats/image/codecs.h"

#include <inttypes.h>
#include <math.h>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/memory.h"

enum {
    /* Leaves room in 32 bits for a pixel, a sign and the cubic's overshoot. */
    WEIGHT_BITS = 22
};

static double triangle(double distance)
{
    return fmax(1 - distance, 0);
}

/* Catmull-Rom. */
static double cubic(double distance)
{
    if (distance < 1) {
        return 1 + distance * distance * (1.5 * distance - 2.5);
    }
    return distance < 2 ? 0.5 * (1 - distance) * (2 - distance) * (2 - distance) : 0;
}

typedef struct filter_shape {
    double (*height)(double distance);
    double radius;
} filter_shape;

static const filter_shape shapes[] = {
    [ONR_FILTER_BILINEAR] = {triangle, 1},
    [ONR_FILTER_BICUBIC] = {cubic, 2},
};

/* The run of source pixels that makes one target pixel. */
typedef struct window {
    int64_t first;
    int64_t count;
    int32_t *weights;
} window;

/* `scale` is source pixels per target pixel, and `centre` is in source pixels. */
static void place_window(const filter_shape *shape, double scale, double centre, int64_t length,
                         window *taps)
{
    double stretch = fmax(scale, 1);
    double reach = shape->radius * stretch;
    taps->first = larger((int64_t)(centre - reach + 0.5), 0);
    taps->count = smaller((int64_t)(centre + reach + 0.5), length) - taps->first;
    double offset = (double)taps->first + 0.5 - centre;
    double total = 0;
    for (int64_t tap = 0; tap < taps->count; tap++) {
        total += shape->height(fabs(offset + (double)tap) / stretch);
    }
    for (int64_t tap = 0; tap < taps->count; tap++) {
        double weight = shape->height(fabs(offset + (double)tap) / stretch) / total;
        taps->weights[tap] = (int32_t)lround(weight * (1 << WEIGHT_BITS));
    }
}

static unsigned char weigh(const window *taps, const unsigned char *line, int64_t stride)
{
    int64_t sum = 1 << (WEIGHT_BITS - 1);
    for (int64_t tap = 0; tap < taps->count; tap++) {
        sum += (int64_t)taps->weights[tap] * line[(taps->first + tap) * stride];
    }
    return (unsigned char)smaller(larger(sum, 0) >> WEIGHT_BITS, 255);
}

/* `axis` is 0 or 1, and the target differs from the source in that size alone. */
static onr_status resample(const onr_tensor *source, int axis, const filter_shape *shape,
                           onr_tensor *target)
{
    int64_t old_length = source->shape[axis];
    int64_t length = target->shape[axis];
    int64_t lines = axis == 0 ? 1 : source->shape[0];
    int64_t stride = source->count / lines / old_length;
    double scale = (double)old_length / (double)length;
    window taps = {.weights = memory_allocate((size_t)old_length, sizeof *taps.weights)};
    if (!taps.weights) {
        return fail_memory();
    }
    for (int64_t position = 0; position < length; position++) {
        place_window(shape, scale, ((double)position + 0.5) * scale, old_length, &taps);
        for (int64_t line = 0; line < lines; line++) {
            const unsigned char *from = (unsigned char *)source->data + line * old_length * stride;
            unsigned char *to = (unsigned char *)target->data + (line * length + position) * stride;
            for (int64_t index = 0; index < stride; index++) {
                to[index] = weigh(&taps, from + index, stride);
            }
        }
    }
    memory_free(taps.weights);
    return ONR_OK;
}

static onr_status check_request(const onr_tensor *source, int64_t height, int64_t width,
                                onr_filter filter)
{
    if (source->type != ONR_TYPE_UINT8 || source->rank != 3 || source->count == 0) {
        return fail(ONR_ERROR_ARGUMENT,
                    "an image must be uint8 [height, width, channels], and not empty");
    }
    if (height < 1 || width < 1) {
        return fail(ONR_ERROR_ARGUMENT, "an image cannot be %" PRId64 " wide and %" PRId64 " high",
                    width, height);
    }
    if ((size_t)filter >= COUNT_OF(shapes)) {
        return fail(ONR_ERROR_ARGUMENT, "there is no filter %d", (int)filter);
    }
    return ONR_OK;
}

/* The order shows in the result, because the first pass clips. This is Pillow's choice. */
static int choose_first_axis(const onr_tensor *source, const onr_tensor *target)
{
    int64_t rows_lost = source->shape[0] - target->shape[0];
    int64_t columns_lost = source->shape[1] - target->shape[1];
    return rows_lost > larger(2 * columns_lost, 0) ? 0 : 1;
}

static onr_status resample_both(const onr_tensor *source, const filter_shape *shape,
                                onr_tensor *target)
{
    int axis = choose_first_axis(source, target);
    int64_t sizes[] = {source->shape[0], source->shape[1]};
    sizes[axis] = target->shape[axis];
    onr_tensor *between = NULL;
    onr_status status = image_allocate(sizes[0], sizes[1], source->shape[2], &between);
    if (status == ONR_OK) {
        status = resample(source, axis, shape, between);
    }
    if (status == ONR_OK) {
        status = resample(between, 1 - axis, shape, target);
    }
    onr_tensor_release(between);
    return status;
}

onr_status image_resize(const onr_tensor *source, int64_t height, int64_t width, onr_filter filter,
                        onr_tensor **image)
{
    *image = NULL;
    onr_status status = check_request(source, height, width, filter);
    if (status == ONR_OK) {
        status = image_allocate(height, width, source->shape[2], image);
    }
    if (status == ONR_OK) {
        status = resample_both(source, &shapes[filter], *image);
    }
    if (status != ONR_OK) {
        onr_tensor_release(*image);
        *image = NULL;
    }
    return status;
}
