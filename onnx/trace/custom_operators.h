/* The operators that a program has added, as rows like those of the table. A set never changes:
 * adding makes a new one, which shares the old. It is reference-counted, and NULL is the empty set.
 */
#ifndef ONNX_TRACE_CUSTOM_OPERATORS_H
#define ONNX_TRACE_CUSTOM_OPERATORS_H

#include "onnxrun.h"

typedef struct custom_operators custom_operators;

/* As onr_options_add_operator(). A failure leaves *set as it was. */
onr_status custom_operators_add(custom_operators **set, const onr_custom_operator *given);

custom_operators *custom_operators_retain(custom_operators *set);
void custom_operators_release(custom_operators *set);

/* The row of the latest with this name, or NULL. The domain of ai.onnx is "". */
const struct operator_row *custom_operators_find(const custom_operators *set, const char *domain,
                                                 const char *name);

#endif
