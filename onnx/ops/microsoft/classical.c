/* The operators of ONNX Runtime's domain that skl2onnx writes for distances and hashed features. */
#include "base/ranges.h"
#include "base/tensor/string_tensor.h"
#include "base/tensor/types.h"
#include "graph/composites/linear_algebra.h"
#include "graph/ops/host/call.h"
#include "onnx/ops/microsoft/microsoft.h"

static value pairwise_distances(const call *c)
{
    const bool takes_root = choice_attribute(c, "metric", CHOICES("sqeuclidean", "euclidean"));
    value a = input(c, 0);
    value b = input(c, 1);
    if (!require_rank(a, "A", 2, 2) || !require_rank(b, "B", 2, 2)) {
        return &c->graph->invalid;
    }
    if (a->type != b->type || !dim_equal(a->shape.sizes[1], b->shape.sizes[1])) {
        return graph_fail(c->graph, "the rows of A and B differ: A is %s %s, and B is %s %s",
                          onr_type_name(a->type), shape_text(&a->shape).characters,
                          onr_type_name(b->type), shape_text(&b->shape).characters);
    }
    value squares = ir_squared_distances(ir_widen(a), ir_widen(b));
    return ir_cast(takes_root ? root_of_sum(squares, 2) : squares, a->type);
}

/* ---- MurmurHash3, in its 32-bit form ---- */

static uint32_t rotate_left(uint32_t word, int count)
{
    return word << count | word >> (32 - count);
}

static uint32_t scrambled(uint32_t word)
{
    return rotate_left(word * 0xcc9e2d51U, 15) * 0x1b873593U;
}

static inline uint32_t murmur_hash(onr_string key, uint32_t seed)
{
    const uint8_t *bytes = (const uint8_t *)key.bytes;
    uint32_t hash = seed;
    size_t left = key.size;
    for (; left >= 4; left -= 4, bytes += 4) {
        hash = rotate_left(hash ^ scrambled((uint32_t)short_word(bytes, 4)), 13) * 5 + 0xe6546b64U;
    }
    hash ^= scrambled((uint32_t)short_word(bytes, left)) ^ (uint32_t)key.size;
    hash = (hash ^ hash >> 16) * 0x85ebca6bU;
    hash = (hash ^ hash >> 13) * 0xc2b2ae35U;
    return hash ^ hash >> 16;
}

/* A number is hashed as the bytes that hold it. A constant size unrolls the hash. */
static void hash_range(void *argument, int64_t first, int64_t end, int worker)
{
    (void)worker;
    const host_call *job = argument;
    const onr_tensor *keys = job->operands;
    const size_t size = onr_type_size(keys->type);
    const uint32_t seed = (uint32_t)job->integers[0];
    const char *numbers = keys->data;
    uint32_t *hashes = job->result->data;
    for (int64_t i = first; i < end; i++) {
        if (size == sizeof(uint32_t)) {
            hashes[i] = murmur_hash((onr_string){numbers + i * 4, 4}, seed);
        } else if (keys->type != ONR_TYPE_STRING) {
            hashes[i] = murmur_hash((onr_string){numbers + i * 8, 8}, seed);
        } else {
            hashes[i] = murmur_hash(tensor_strings(keys)[i], seed);
        }
    }
}

static onr_status hash_each(const host_call *job)
{
    run_ranges(job->workers, job->result->count, 8, hash_range, (void *)job);
    return ONR_OK;
}

static value hashed(const call *c)
{
    static const host_function hasher = {.name = "murmur_hash", .run = hash_each};
    value x = input(c, 0);
    if (x->type != ONR_TYPE_STRING && !(type_is_numeric(x->type) && type_bits(x->type) >= 32)) {
        return graph_fail(c->graph, "the input must be strings or numbers of 32 or 64 bits, not %s",
                          onr_type_name(x->type));
    }
    onr_type type = flag_attribute(c, "positive", true) ? ONR_TYPE_UINT32 : ONR_TYPE_INT32;
    return ir_host_call(c->graph, &(host_request){&hasher, type, &x->shape, HOST_OPERANDS(x),
                                                  HOST_INTEGERS(integer_attribute(c, "seed", 0))});
}

const operator_row microsoft_classical_operators[] = {
    {MICROSOFT("CDist", FLOATING, 2, 2, pairwise_distances), ATTRIBUTES(STRING("metric"))},
    {MICROSOFT("MurmurHash3", ANY_TYPE, 1, 1, hashed), NO_DERIVATIVE,
     ATTRIBUTES(INT("positive"), INT("seed"))},
    {0},
};
