/* Strided arrays of floating-point numbers, which cuBLASLt and cuDNN check and compute on. */
#include "tests/cuda/standins/standins.h"

#include <math.h>

static uint32_t bits_of(float number)
{
    uint32_t bits = 0;
    memcpy(&bits, &number, sizeof bits);
    return bits;
}

static float float_of(uint32_t bits)
{
    float number = 0;
    memcpy(&number, &bits, sizeof number);
    return number;
}

/* Clears the low bits of the significand, rounding to nearest even. */
static uint32_t round_bits(uint32_t bits, int dropped)
{
    uint32_t unit = 1U << dropped;
    return (bits + unit / 2 - 1 + (bits >> dropped & 1)) & ~(unit - 1);
}

float widen_half(unsigned short bits)
{
    uint32_t exponent = bits >> 10 & 31;
    uint32_t fraction = bits & 1023;
    float magnitude = (float)fraction * 0x1p-24F;
    if (exponent > 0) {
        magnitude = float_of((exponent == 31 ? 255 : exponent + 112) << 23 | fraction << 13);
    }
    return bits >> 15 ? -magnitude : magnitude;
}

unsigned short narrow_half(float number)
{
    uint32_t sign = bits_of(number) >> 16 & 0x8000;
    float magnitude = fabsf(number);
    if (isnan(number)) {
        return 0x7FFF;
    }
    if (magnitude >= 65520) {
        return sign | 0x7C00;
    }
    if (magnitude < 0x1p-14F) {
        return sign | (uint32_t)rintf(magnitude * 0x1p24F);
    }
    return sign | ((round_bits(bits_of(magnitude), 13) >> 13) - (112 << 10));
}

size_t element_size(element_type type)
{
    static const size_t sizes[] = {
        [ELEMENT_F32] = 4, [ELEMENT_F64] = 8, [ELEMENT_F16] = 2, [ELEMENT_BF16] = 2};
    return sizes[type];
}

double load_element(element_type type, const void *base, int64_t index)
{
    switch (type) {
    case ELEMENT_F32:
        return ((const float *)base)[index];
    case ELEMENT_F64:
        return ((const double *)base)[index];
    case ELEMENT_F16:
        return widen_half(((const uint16_t *)base)[index]);
    default:
        return float_of((uint32_t)((const uint16_t *)base)[index] << 16);
    }
}

static void store_element(element_type type, void *base, int64_t index, double number)
{
    switch (type) {
    case ELEMENT_F32:
        ((float *)base)[index] = (float)number;
        break;
    case ELEMENT_F64:
        ((double *)base)[index] = number;
        break;
    case ELEMENT_F16:
        ((uint16_t *)base)[index] = narrow_half((float)number);
        break;
    default:
        ((uint16_t *)base)[index] =
            isnan(number) ? 0x7FFF : round_bits(bits_of((float)number), 16) >> 16;
    }
}

int64_t element_count(const view *array)
{
    int64_t count = 1;
    for (int axis = 0; axis < array->rank; axis++) {
        count *= array->sizes[axis];
    }
    return count;
}

size_t extent(const view *array)
{
    size_t end = element_size(array->type);
    for (int axis = 0; axis < array->rank; axis++) {
        size_t reach = 0;
        bool overflow =
            __builtin_mul_overflow(array->sizes[axis] - 1, array->strides[axis], &reach) ||
            __builtin_mul_overflow(reach, element_size(array->type), &reach) ||
            __builtin_add_overflow(end, reach, &end);
        REQUIRE(!overflow, "a stride is negative or too large");
    }
    return end;
}

void require_operand(const char *what, const view *array, size_t alignment)
{
    require_device_range(what, array->address, extent(array));
    require_aligned(what, array->address, element_size(array->type));
    require_aligned(what, array->address, alignment);
}

/* Each axis must step over all that the axes with smaller strides cover. */
void require_distinct_elements(const char *what, const view *array)
{
    for (int axis = 0; axis < array->rank; axis++) {
        int64_t covered = 0;
        for (int other = 0; other < array->rank; other++) {
            if (other != axis && array->strides[other] <= array->strides[axis]) {
                covered += (array->sizes[other] - 1) * array->strides[other];
            }
        }
        REQUIRE(array->sizes[axis] == 1 || array->strides[axis] > covered,
                "the elements of %s overlap each other", what);
    }
}

static bool has_gaps(const view *array)
{
    return extent(array) > element_count(array) * element_size(array->type);
}

/* Two arrays with gaps may interleave, and are refused only if they start together. */
void require_apart(const char *what, const view *first, const view *second)
{
    bool apart = first->address + extent(first) <= second->address ||
                 second->address + extent(second) <= first->address;
    bool interleaved = has_gaps(first) && has_gaps(second) && first->address != second->address;
    REQUIRE(apart || interleaved, "%s overlap", what);
}

void require_workspace(uintptr_t address, size_t size, size_t alignment, const view *operands,
                       int count)
{
    if (size == 0) {
        return;
    }
    require_device_range("the workspace", address, size);
    require_aligned("the workspace", address, alignment);
    for (int i = 0; i < count; i++) {
        REQUIRE(address + size <= operands[i].address ||
                    operands[i].address + extent(&operands[i]) <= address,
                "the workspace and an operand overlap");
    }
}

/* The same elements in as few and as long rows as possible. */
static view merge_axes(const view *array)
{
    view merged = {array->address, array->type, 1, {1}, {0}};
    for (int axis = 0; axis < array->rank; axis++) {
        int64_t size = array->sizes[axis];
        int top = merged.rank - 1;
        if (size == 1) {
            continue;
        }
        if (merged.sizes[top] == 1 || merged.strides[top] == size * array->strides[axis]) {
            merged.sizes[top] *= size;
        } else {
            top = merged.rank++;
            merged.sizes[top] = size;
        }
        merged.strides[top] = array->strides[axis];
    }
    return merged;
}

static int64_t offset_of(const view *array, int64_t index)
{
    int64_t offset = 0;
    for (int axis = array->rank - 1; axis >= 0; axis--) {
        offset += index % array->sizes[axis] * array->strides[axis];
        index /= array->sizes[axis];
    }
    return offset;
}

double *gather(const view *array, bool as_tf32)
{
    view rows = merge_axes(array);
    int64_t count = element_count(&rows);
    int64_t length = rows.sizes[rows.rank - 1];
    int64_t step = rows.strides[rows.rank - 1];
    double *values = zeroed(count * sizeof *values);
    for (int64_t start = 0; start < count; start += length) {
        int64_t offset = offset_of(&rows, start);
        for (int64_t i = 0; i < length; i++) {
            values[start + i] =
                load_element(rows.type, as_pointer(rows.address), offset + i * step);
        }
    }
    for (int64_t i = 0; as_tf32 && rows.type == ELEMENT_F32 && i < count; i++) {
        if (!isnan(values[i])) {
            values[i] = float_of(round_bits(bits_of((float)values[i]), 13));
        }
    }
    return values;
}

bool refuses_epilogues(void)
{
    return setting("STANDIN_EPILOGUES", 1) == 0;
}

static void add_scaled_view(double *values, double scale, const view *addend)
{
    double *terms = gather(addend, false);
    const int64_t count = element_count(addend);
    for (int64_t i = 0; i < count; i++) {
        values[i] += scale * terms[i];
    }
    free(terms);
}

/* cuBLASLt's GELU is the tanh form, here as rough as the hardware's tanh. What its ReLU or cuDNN's
 * makes of a NaN is not documented. */
static double activated(const fused_epilogue *after, double x)
{
    if (after->has_gelu) {
        const double exact = tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x));
        return x / 2 * (1 + ldexp(rint(ldexp(exact, 11)), -11));
    }
    return after->has_relu && x < 0 ? 0 : x;
}

void blend(const view *result, double alpha, double *values, double beta, const view *addend,
           const fused_epilogue *after)
{
    view rows = merge_axes(result);
    int64_t count = element_count(&rows);
    int64_t length = rows.sizes[rows.rank - 1];
    int64_t step = rows.strides[rows.rank - 1];
    for (int64_t i = 0; i < count; i++) {
        values[i] *= alpha;
    }
    const view *addends[] = {beta != 0 ? addend : NULL, after->residual, after->bias};
    for (size_t i = 0; i < COUNT(addends); i++) {
        if (addends[i]) {
            add_scaled_view(values, i == 0 ? beta : 1, addends[i]);
        }
    }
    for (int64_t start = 0; start < count; start += length) {
        int64_t offset = offset_of(&rows, start);
        for (int64_t i = 0; i < length; i++) {
            store_element(rows.type, as_pointer(rows.address), offset + i * step,
                          activated(after, values[start + i]));
        }
    }
}

/* Several sums, so that the additions don't wait for each other. */
double dot(const double *a, const double *b, int64_t count)
{
    double sums[4] = {0};
    int64_t i = 0;
    for (; i + 4 <= count; i += 4) {
        sums[0] += a[i] * b[i];
        sums[1] += a[i + 1] * b[i + 1];
        sums[2] += a[i + 2] * b[i + 2];
        sums[3] += a[i + 3] * b[i + 3];
    }
    for (; i < count; i++) {
        sums[0] += a[i] * b[i];
    }
    return sums[0] + sums[1] + (sums[2] + sums[3]);
}
