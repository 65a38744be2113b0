/* One instruction set's table of the loops that move, reduce and order data. */
#include "kernels/simd/data/loops.h"

const data_loops FOR_ISA(data_loops) = {
    .combine = FOR_ISA(combiners),
    .divide = FOR_ISA(divide_elements),
    .random = FOR_ISA(fill_random),
};
