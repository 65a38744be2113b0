/* Shorthand for tests of lazy tensors. Shapes are text, as in tests/train/model_builder.h. */
#ifndef TESTS_API_FORMULAS_H
#define TESTS_API_FORMULAS_H

#include "tests/train/model_builder.h"

#define DOUBLES(...) ((const double[]){__VA_ARGS__})
#define LAZIES(...) ((const onr_lazy *[]){__VA_ARGS__})
#define APPLY(owner, name, attributes, ...)                                             \
    onr_lazy_apply((owner), (name), LAZIES(__VA_ARGS__), COUNT_OF(LAZIES(__VA_ARGS__)), \
                   (attributes))
#define CHECK_VALUES(x, ...) \
    formula_check(TEST_PLACE, (x), DOUBLES(__VA_ARGS__), COUNT_OF(DOUBLES(__VA_ARGS__)))

/* At opset 21, on one thread. The caller releases it. */
onr_graph *formula_graph(void);

/* `elements` may be NULL, as for tensor_of(). */
const onr_lazy *formula_variable(onr_graph *owner, const char *name, onr_type type,
                                 const char *sizes, const double *elements);
void formula_assign(const onr_lazy *variable, onr_type type, const char *sizes,
                    const double *elements);

const onr_lazy *formula_gradient(const onr_lazy *y, const onr_lazy *cotangent, const onr_lazy *x);

/* Evaluates x and drops the result. */
onr_status formula_run(const onr_lazy *x);

void formula_check(test_place place, const onr_lazy *x, const double *expected, size_t count);

#endif
