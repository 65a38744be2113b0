/* Host calls as steps of a plan. */
#include "graph/ops/host/call.h"
#include "tests/kernels/fixture.h"

/* integer * x + real * weight + size, with the weight copied once and x through scratch. */

static onr_status copy_weight(const host_call *call, void **prepared)
{
    return tensor_copy_to(NULL, &call->operands[1], (onr_tensor **)prepared);
}

static void release_weight(void *prepared)
{
    onr_tensor_release(prepared);
}

static onr_status run_blend(const host_call *call)
{
    const float *weight = onr_tensor_data(call->prepared);
    const float *x = call->operands[0].data;
    float *scaled = host_allocate(call, (size_t)call->result->count, sizeof(float));
    if (!scaled) {
        return fail_memory();
    }
    CHECK(tensor_is_aligned(&call->operands[1]));
    for (int64_t i = 0; i < call->result->count; i++) {
        scaled[i] = (float)call->integers[0] * x[i];
    }
    for (int64_t i = 0; i < call->result->count; i++) {
        ((float *)call->result->data)[i] =
            scaled[i] + (float)call->doubles[0] * weight[i] + (float)call->sizes[0];
    }
    return ONR_OK;
}

static const host_function blend = {"blend", run_blend, copy_weight, release_weight};

static value blended(value x, value weight, const host_function *function)
{
    return ir_host_call(x->graph,
                        &(host_request){function, x->type, &x->shape, HOST_OPERANDS(x, weight),
                                        HOST_INTEGERS(2), HOST_DOUBLES(0.5),
                                        HOST_SIZES(x->shape.sizes[1])});
}

TEST(host_call, gets_dense_operands_and_its_attributes)
{
    fixture f = {.expects_zeros = true, .absolute = 1e-5, .expected_kernel = "host"};
    f.expects_fallback = fixture_device != NULL;
    fixture_open(&f, "blend");
    value x = ir_transpose(fixture_batched_input(&f, SIZES(7, 300)));
    value weight = fixture_weight(&f, SIZES(300, 7));
    value expected = ir_plus(ir_add(ir_times(x, 2), ir_times(weight, 0.5)), 7);
    fixture_check(&f, ir_subtract(blended(x, weight, &blend), expected));
}

TEST(host_call, is_known_by_its_function)
{
    static const host_function twin = {"blend", run_blend, copy_weight, release_weight};
    fixture f = {.expects_zeros = true, .expects_fallback = fixture_device != NULL};
    fixture_open(&f, "twins");
    value x = fixture_input(&f, SIZES(2, 3));
    value weight = fixture_weight(&f, SIZES(2, 3));
    CHECK(blended(x, weight, &blend) == blended(x, weight, &blend));
    CHECK(blended(x, weight, &blend) != blended(x, weight, &twin));
    fixture_check(&f, ir_subtract(blended(x, weight, &blend), blended(x, weight, &twin)));
}
