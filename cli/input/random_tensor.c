#include "cli/input/random_tensor.h"

#include <string.h>

#include "cli/elements.h"
#include "cli/messages.h"

/* The SplitMix64 generator. */
static uint64_t next_random(uint64_t *state)
{
    *state += 0x9e3779b97f4a7c15U;
    uint64_t bits = (*state ^ (*state >> 30)) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebU;
    return bits ^ (bits >> 31);
}

static void fill(const onr_port *port, uint64_t seed, float *values, int64_t count)
{
    const char *name = onr_port_name(port);
    uint64_t state = seed;
    for (const char *letter = name; *letter; letter++) {
        state = next_random(&state) ^ (unsigned char)*letter;
    }
    bool is_mask = strcasestr(name, "mask") != NULL;
    const element_kind kind = kind_of(onr_port_type(port));
    bool is_floating = kind == ELEMENT_FLOAT || kind == ELEMENT_COMPLEX;
    for (int64_t index = 0; index < count; index++) {
        uint64_t bits = next_random(&state);
        float value = is_floating ? (float)(bits >> 40) * 0x1p-23F - 1 : (float)(bits >> 63);
        values[index] = is_mask ? 1 : value;
    }
}

/* The library converts nothing to a complex type, so the parts are written here. */
static bool random_complex(const onr_port *port, const int64_t *shape, uint64_t seed,
                           onr_tensor **tensor)
{
    if (!succeeded(onr_tensor_create(onr_port_type(port), onr_port_rank(port), shape, tensor))) {
        return false;
    }
    const int64_t count = 2 * onr_tensor_count(*tensor);
    char *parts = onr_tensor_mutable_data(*tensor);
    fill(port, seed, (float *)parts, count);
    /* From the end, so that no double covers a float that is still to be read. */
    for (int64_t index = count; onr_port_type(port) == ONR_TYPE_COMPLEX128 && index-- > 0;) {
        const double part = ((const float *)parts)[index];
        memcpy(parts + index * sizeof part, &part, sizeof part);
    }
    return true;
}

bool random_tensor(const onr_port *port, const int64_t *shape, uint64_t seed, onr_tensor **tensor)
{
    if (kind_of(onr_port_type(port)) == ELEMENT_COMPLEX) {
        return random_complex(port, shape, seed, tensor);
    }
    onr_tensor *floats = NULL;
    if (!succeeded(onr_tensor_create(ONR_TYPE_FLOAT32, onr_port_rank(port), shape, &floats))) {
        return false;
    }
    fill(port, seed, onr_tensor_mutable_data(floats), onr_tensor_count(floats));
    /* A needless copy would count in the peak memory that `bench` reports. */
    if (onr_port_type(port) == ONR_TYPE_FLOAT32) {
        *tensor = floats;
        return true;
    }
    bool is_converted = succeeded(onr_tensor_convert(floats, onr_port_type(port), tensor));
    onr_tensor_release(floats);
    return is_converted;
}
