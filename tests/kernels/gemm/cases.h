/* What the tests of matmul and convolution share: a tolerance, and epilogues of every kind. */
#ifndef TESTS_KERNELS_GEMM_CASES_H
#define TESTS_KERNELS_GEMM_CASES_H

#include "tests/kernels/fixture.h"

enum {
    EPILOGUE_COUNT = 8
};

/* With the tolerance for sums of this many products of numbers in [-1, 1]. */
fixture fixture_for_depth(int64_t depth);

/* `axis` holds the columns or the channels, and `which` is below EPILOGUE_COUNT. */
value add_epilogue(fixture *f, value x, int axis, int which);

#endif
