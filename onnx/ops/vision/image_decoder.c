/* ImageDecoder. Only decoding tells the result's shape, so a first call packs the whole image
 * into one string: its sizes, and then its pixels. The sizes are forced, and the pixels unpacked.
 */
#include "base/tensor/string_tensor.h"
#include "formats/image/image.h"
#include "graph/ops/host/call.h"
#include "onnx/trace/call.h"

enum {
    SIZES_BYTES = 2 * sizeof(int64_t)
};

/* The specification asks for an empty image, and no error, for bytes that are not an image. */
static onr_status decode_and_pack(const host_call *job)
{
    const onr_tensor *file = &job->operands[0];
    onr_tensor *image = NULL;
    onr_status status = image_decode(file->data, (size_t)file->count, (int)job->integers[0],
                                     IMAGE_AS_STORED, &image);
    if (status != ONR_OK && status != ONR_ERROR_FORMAT) {
        return status;
    }
    const size_t size = SIZES_BYTES + (image ? tensor_bytes(image) : 0);
    char *packed = host_allocate(job, size, 1);
    if (packed && image) {
        memcpy(packed, image->shape, SIZES_BYTES);
        memcpy(packed + SIZES_BYTES, image->data, tensor_bytes(image));
    } else if (packed) {
        memset(packed, 0, SIZES_BYTES);
    }
    onr_tensor_release(image);
    *(onr_string *)job->result->data = (onr_string){packed, size};
    return packed ? ONR_OK : fail_memory();
}

static onr_status copy_out(const host_call *job)
{
    memcpy(job->result->data, tensor_strings(job->operands)->bytes + job->integers[0],
           tensor_bytes(job->result));
    return ONR_OK;
}

static value unpack(value packed, int64_t offset, onr_type type, const shape *s)
{
    static const host_function unpacker = {.name = "unpack_image", .run = copy_out};
    return ir_host_call(packed->graph, &(host_request){&unpacker, type, s, HOST_OPERANDS(packed),
                                                       HOST_INTEGERS(offset)});
}

static value image_decoder(const call *c)
{
    enum {
        RGB,
        BGR,
        GREY
    };
    static const host_function decoder = {.name = "decode_image", .run = decode_and_pack};
    value file = input(c, 0);
    if (file->type != ONR_TYPE_UINT8) {
        return graph_fail(c->graph, "the input must be uint8, not %s", onr_type_name(file->type));
    }
    const int format = choice_attribute(c, "pixel_format", CHOICES("RGB", "BGR", "Grayscale"));
    const int channels = format == GREY ? 1 : 3;
    value packed =
        ir_host_call(c->graph, &(host_request){&decoder, ONR_TYPE_STRING, &(shape){0},
                                               HOST_OPERANDS(file), HOST_INTEGERS(channels)});
    const dim zero = constant_size(c, 0);
    const shape pair = {1, {constant_size(c, 2)}};
    dim sizes[] = {zero, zero};
    trace_keep(c->trace, packed);
    trace_force_sizes(c->trace, unpack(packed, 0, ONR_TYPE_INT64, &pair), sizes, 2);
    const shape s = {
        3, {dim_maximum(sizes[0], zero), dim_maximum(sizes[1], zero), constant_size(c, channels)}};
    value image = unpack(packed, SIZES_BYTES, ONR_TYPE_UINT8, &s);
    return format == BGR ? ir_flip(image, 2) : image;
}

const operator_row image_operators[] = {
    {OPERATOR("ImageDecoder", 20, INTEGER, 1, 1, image_decoder), NO_DERIVATIVE,
     ATTRIBUTES(STRING("pixel_format"))},
    {0},
};
