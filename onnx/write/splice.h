/* Lays out a copy of a model's file in which some tensors have other elements.
 *
 * Nothing is decoded and encoded again: the copy is a list of spans of the old file and of the
 * tensors, with new lengths between them. So all else stays as it was, known to us or not, and the
 * weights are never held twice. */
#ifndef ONNX_WRITE_SPLICE_H
#define ONNX_WRITE_SPLICE_H

#include "base/os/output_file.h"
#include "onnx/program.h"

typedef struct part_list {
    ARRAY(file_part) parts;
    uint64_t size;
} part_list;

/* A zeroed one is empty. Its parts borrow from the model and the tensors. */
typedef struct rewritten_model {
    part_list model;
    part_list data; /* The external data. It has no parts if the model needs no such file. */
    ARRAY(const onr_tensor *) lent; /* Of an outline. */
    bool had_external_data;
    arena memory;
} rewritten_model;

/* `location` is what the model is to call its data file. Large tensors move there too if the model
 * would pass the 2 GiB that protobuf allows.
 */
onr_status rewrite_model(const onnx_model *model, const model_changes *changes,
                         const char *location, rewritten_model *result);

/* An *outline*: the same without its large tensors. Each becomes external data, whose location is
 * its index in `lent`. */
onr_status outline_model(const onnx_model *model, const onr_tensor *const *tensors,
                         rewritten_model *result);

void rewritten_model_free(rewritten_model *result);

#endif
