/* Turns a decoded TensorProto into a tensor. Raw and external elements are used where they lie,
 * unless they are packed into less than a byte. */
#ifndef ONNX_LOAD_TENSOR_PROTO_H
#define ONNX_LOAD_TENSOR_PROTO_H

#include "base/os/output_file.h"
#include "base/tensor/tensor.h"
#include "onnx/load/external_data.h"
#include "onnx/load/wire.h"

/* Checks an element type from a file. */
onr_status check_element_type(int64_t type);

/* `proto` is from wire_decode() of `file`. The tensor is the caller's, and may not be aligned. */
onr_status tensor_from_proto(const Onnx__TensorProto *proto, storage *file, external_data *external,
                             onr_tensor **tensor);

/* What raw_data would hold for a tensor of anything but strings: its own elements, or a packed copy
 * in `memory`. */
onr_status tensor_raw_data(const onr_tensor *tensor, arena *memory, file_part *bytes);

/* The dense form of a sparse tensor, whose two parts have been read. `indices` is NULL if it has
 * none. The result is the caller's. */
onr_status tensor_from_sparse(const Onnx__SparseTensorProto *proto, const onr_tensor *values,
                              const onr_tensor *indices, onr_tensor **dense);

#endif
