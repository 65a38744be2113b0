/* Turns a decoded TensorProto into a tensor. Raw and external elements are used where they lie. */
#ifndef ONNX_TENSOR_PROTO_H
#define ONNX_TENSOR_PROTO_H

#include "base/tensor.h"
#include "onnx/external_data.h"
#include "onnx/wire.h"

/* Checks an element type from a file: ONR_ERROR_FORMAT if ONNX has no such type, and
 * ONR_ERROR_UNSUPPORTED if tensors cannot hold it. */
onr_status check_element_type(int64_t type);

/* `proto` is from wire_decode() of `file`. The tensor is the caller's, and may not be aligned. */
onr_status tensor_from_proto(const Onnx__TensorProto *proto, storage *file, external_data *external,
                             onr_tensor **tensor);

#endif
