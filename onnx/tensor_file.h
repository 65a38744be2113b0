/* Files that hold one TensorProto, as the ONNX test layout's input_0.pb does. */
#ifndef ONNX_TENSOR_FILE_H
#define ONNX_TENSOR_FILE_H

#include "base/tensor/tensor.h"
#include "base/text.h"

struct Onnx__TensorProto;

/* The tensor is the caller's, is aligned, and has the name that the file gives it. It may hold a
 * reference to `bytes`. */
onr_status onnx_tensor_read(storage *bytes, onr_tensor **tensor);

/* `name` may be NULL. */
onr_status onnx_tensor_write(const onr_tensor *tensor, const char *name, const char *path);

/* The same two for a message inside another. */
onr_status onnx_tensor_from_message(const struct Onnx__TensorProto *proto, storage *bytes,
                                    onr_tensor **tensor);
void onnx_tensor_append(text *out, const onr_tensor *tensor);

#endif
