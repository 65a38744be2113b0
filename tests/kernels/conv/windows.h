/* The cases of the tests of convolutions and pools. */
#ifndef TESTS_KERNELS_CONV_WINDOWS_H
#define TESTS_KERNELS_CONV_WINDOWS_H

#include "graph/ops/window.h"
#include "tests/kernels/gemm/cases.h"

typedef struct window_case {
    sizes input;
    int64_t outputs;
    int64_t groups;
    int64_t kernel[4];
    int64_t stride;
    int64_t dilation;
    int64_t pad_before;
    int64_t pad_after;
} window_case;

window window_for(const fixture *f, const window_case *c);

/* Opens the fixture on a convolution or one of its gradients. The usual form has a constant weight
 * and its channels innermost; the other has neither. */
value open_convolution(fixture *f, opcode op, const window_case *c, size_t number, bool is_usual);

/* x, as a result whose channels are innermost, as they are inside a network. */
value with_channels_last(value x);

#endif
