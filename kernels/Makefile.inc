## The sources and headers of kernels/, one a line, as paths from the root.
include kernels/bfloat/Makefile.inc
include kernels/blocks/Makefile.inc
include kernels/integer/Makefile.inc
include kernels/reference/Makefile.inc
kernels_sources = $(bfloat_sources) $(blocks_sources) $(integer_sources) $(reference_sources) \
	kernels/attention.c \
	kernels/attention.h \
	kernels/attention_panels.c \
	kernels/convolution.c \
	kernels/copy.c \
	kernels/copy.h \
	kernels/cpu.c \
	kernels/cpu.h \
	kernels/depthwise.c \
	kernels/depthwise.h \
	kernels/epilogue.c \
	kernels/epilogue.h \
	kernels/expansion.c \
	kernels/families.c \
	kernels/families.h \
	kernels/gather.c \
	kernels/gemm.c \
	kernels/gemm.h \
	kernels/input_gradient.c \
	kernels/matmul.c \
	kernels/movement.c \
	kernels/nest.c \
	kernels/nest.h \
	kernels/noise.c \
	kernels/normalization.c \
	kernels/panels.c \
	kernels/panels.h \
	kernels/patches.c \
	kernels/patches.h \
	kernels/pooling.c \
	kernels/product.h \
	kernels/program.h \
	kernels/program_compile.c \
	kernels/program_run.c \
	kernels/recurrent.c \
	kernels/reduction.c \
	kernels/resampling.c \
	kernels/scatter.c \
	kernels/simd.h \
	kernels/slide.c \
	kernels/slide.h \
	kernels/tuned.c \
	kernels/tuned.h \
	kernels/weight_gradient.c \
	kernels/winograd.c \
	kernels/winograd_gradient.c

## Compiled once for each instruction set, with ISA defined as plain, avx2, avx512 or neon, and
## with one of ISA_PLAIN, ISA_AVX2, ISA_AVX512 and ISA_NEON defined.
simd_sources = $(bfloat_simd_sources) $(blocks_simd_sources) $(integer_simd_sources) \
	kernels/simd/blend.c \
	kernels/simd/cells.c \
	kernels/simd/depthwise_row.c \
	kernels/simd/direct_patch.c \
	kernels/simd/dots.h \
	kernels/simd/fold.c \
	kernels/simd/functions.h \
	kernels/simd/loops.h \
	kernels/simd/points.c \
	kernels/simd/points.h \
	kernels/simd/pointwise_loops.c \
	kernels/simd/product.c \
	kernels/simd/rows.c \
	kernels/simd/table.c \
	kernels/simd/tile.h \
	kernels/simd/transforms.c \
	kernels/simd/uniform.c \
	kernels/simd/vector.h
