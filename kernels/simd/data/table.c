/* One instruction set's table of the loops that move, reduce and order data. */
#include "kernels/simd/data/loops.h"

const data_loops FOR_ISA(data_loops) = {
    .combine = FOR_ISA(combiners),
    .divide = FOR_ISA(divide_elements),
    .scan = FOR_ISA(scans),
    .keys = FOR_ISA(keys),
    .sort_few = FOR_ISA(sort_few),
    .list_bools = FOR_ISA(list_bools),
    .add_offsets = FOR_ISA(add_offsets),
    .random = FOR_ISA(fill_random),
};
