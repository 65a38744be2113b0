/* Conversions between element types. */
#include "kernels/pointwise/loops.h"
#include "kernels/simd/loops.h"

const element_loops FOR_ISA(element_loops) = {convert_elements};
