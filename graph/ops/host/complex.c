#include "graph/ops/host/complex.h"

#include <string.h>

#include "graph/ops/host/call.h"

static onr_status copy_part(const host_call *job)
{
    const size_t size = onr_type_size(job->result->type);
    const char *source = (const char *)job->operands[0].data + job->integers[0] * size;
    for (int64_t i = 0; i < job->result->count; i++) {
        memcpy((char *)job->result->data + i * size, source + 2 * i * size, size);
    }
    return ONR_OK;
}

static value part_of(value x, int64_t part)
{
    static const host_function copier = {.name = "complex_part", .run = copy_part};
    const onr_type type = x->type == ONR_TYPE_COMPLEX64 ? ONR_TYPE_FLOAT32 : ONR_TYPE_FLOAT64;
    return ir_host_call(
        x->graph, &(host_request){&copier, type, &x->shape, HOST_OPERANDS(x), HOST_INTEGERS(part)});
}

complex_parts ir_split_complex(value x)
{
    return (complex_parts){part_of(x, 0), part_of(x, 1)};
}

static onr_status interleave_parts(const host_call *job)
{
    const size_t size = onr_type_size(job->operands[0].type);
    for (int64_t i = 0; i < 2 * job->result->count; i++) {
        memcpy((char *)job->result->data + i * size,
               (const char *)job->operands[i % 2].data + i / 2 * size, size);
    }
    return ONR_OK;
}

value ir_join_complex(value real, value imaginary)
{
    static const host_function joiner = {.name = "join_complex", .run = interleave_parts};
    const onr_type type = real->type == ONR_TYPE_FLOAT32 ? ONR_TYPE_COMPLEX64 : ONR_TYPE_COMPLEX128;
    return ir_host_call(
        real->graph, &(host_request){&joiner, type, &real->shape, HOST_OPERANDS(real, imaginary)});
}
