/* The operators of ONNX Runtime's domain that skl2onnx writes for distances and hashed features. */
#include "base/tensor/string_tensor.h"
#include "base/tensor/types.h"
#include "graph/ops/host/call.h"
#include "onnx/ops/microsoft/microsoft.h"
#include "onnx/ops/ml/ml.h"

static value pairwise_distances(const call *c)
{
    const bool takes_root = choice_attribute(c, "metric", CHOICES("sqeuclidean", "euclidean"));
    if (!require_rank(input(c, 0), "A", 2, 2) || !require_rank(input(c, 1), "B", 2, 2)) {
        return &c->graph->invalid;
    }
    /* Rounding may leave the distance between equal rows below zero. */
    value squares = ir_unary(OP_RELU, squared_distances(input(c, 0), input(c, 1)));
    return takes_root ? root_of_sum(squares, 2) : squares;
}

/* ---- MurmurHash3, in its 32-bit form ---- */

static uint32_t rotate_left(uint32_t word, int count)
{
    return word << count | word >> (32 - count);
}

/* Of up to four bytes, read as a little-endian word. */
static uint32_t scrambled(const uint8_t *bytes, size_t count)
{
    uint32_t word = 0;
    for (size_t i = 0; i < count; i++) {
        word |= (uint32_t)bytes[i] << (8 * i);
    }
    return rotate_left(word * 0xcc9e2d51U, 15) * 0x1b873593U;
}

static uint32_t murmur_hash(onr_string key, uint32_t seed)
{
    const uint8_t *bytes = (const uint8_t *)key.bytes;
    uint32_t hash = seed;
    size_t left = key.size;
    for (; left >= 4; left -= 4, bytes += 4) {
        hash = rotate_left(hash ^ scrambled(bytes, 4), 13) * 5 + 0xe6546b64U;
    }
    hash ^= scrambled(bytes, left) ^ (uint32_t)key.size;
    hash = (hash ^ hash >> 16) * 0x85ebca6bU;
    hash = (hash ^ hash >> 13) * 0xc2b2ae35U;
    return hash ^ hash >> 16;
}

/* A number is hashed as the bytes that hold it. */
static onr_status hash_each(const host_call *job)
{
    const onr_tensor *keys = job->operands;
    const size_t size = onr_type_size(keys->type);
    uint32_t *hashes = job->result->data;
    for (int64_t i = 0; i < keys->count; i++) {
        onr_string key = keys->type == ONR_TYPE_STRING
                             ? tensor_strings(keys)[i]
                             : (onr_string){(const char *)keys->data + (size_t)i * size, size};
        hashes[i] = murmur_hash(key, (uint32_t)job->integers[0]);
    }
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
