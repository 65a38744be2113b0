## The sources and headers of kernels/, one a line, as paths from the root.
include kernels/reference/Makefile.inc
kernels_sources = $(reference_sources) \
	kernels/cpu.h

## Compiled once for each instruction set, with ISA defined as plain, avx2, avx512 or neon, and
## with one of ISA_PLAIN, ISA_AVX2, ISA_AVX512 and ISA_NEON defined.
simd_sources =
