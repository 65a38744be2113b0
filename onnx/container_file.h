/* Files that hold one SequenceProto, MapProto or OptionalProto. */
#ifndef ONNX_CONTAINER_FILE_H
#define ONNX_CONTAINER_FILE_H

#include "base/tensor/container.h"

/* As onnx_tensor_read() and onnx_tensor_write(). */
onr_status onnx_container_read(storage *bytes, onr_type kind, onr_tensor **container);
onr_status onnx_container_write(const onr_tensor *container, const char *name, const char *path);

#endif
