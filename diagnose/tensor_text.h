/* How a tensor's type and shape, and its elements, are spelled in messages. */
#ifndef DIAGNOSE_TENSOR_TEXT_H
#define DIAGNOSE_TENSOR_TEXT_H

#include "base/text.h"

/* As onr_tensor_describe(). */
void describe_tensor(text *out, const onr_tensor *tensor);

/* As onr_tensor_describe_element(). The tensor is on the host, and has that index. */
void describe_element(text *out, const onr_tensor *tensor, int64_t index, int digits);

/* As "%.*g" with a decimal point in any locale, and with no sign on a NaN. */
void describe_float(text *out, double number, int digits);

#endif
