## The sources and headers of cuda/, one a line, as paths from the root.
cuda_sources = cuda/backend.h

if HAVE_CUDA
cuda_sources += \
	cuda/backend.c \
	cuda/driver/gpu.c \
	cuda/driver/gpu.h \
	cuda/driver/graphs.c \
	cuda/driver/graphs.h \
	cuda/driver/libraries.c \
	cuda/driver/libraries.h \
	cuda/driver/queue.c \
	cuda/driver/queue.h \
	cuda/driver/search.c \
	cuda/driver/search.h \
	cuda/jit/code.c \
	cuda/jit/code.h \
	cuda/jit/compile.c \
	cuda/jit/compile.h \
	cuda/jit/disk_cache.c \
	cuda/jit/disk_cache.h \
	cuda/ops/attention.c \
	cuda/ops/batch.c \
	cuda/ops/block_matmul.c \
	cuda/ops/convolution.c \
	cuda/ops/cudnn_plans.c \
	cuda/ops/cudnn_plans.h \
	cuda/ops/depthwise.c \
	cuda/ops/families.c \
	cuda/ops/families.h \
	cuda/ops/fourier.c \
	cuda/ops/images.c \
	cuda/ops/indexing.c \
	cuda/ops/library.c \
	cuda/ops/library.h \
	cuda/ops/loops.c \
	cuda/ops/loops.h \
	cuda/ops/matmul.c \
	cuda/ops/movement.c \
	cuda/ops/own_launch.c \
	cuda/ops/own_product.c \
	cuda/ops/pointwise.c \
	cuda/ops/product.c \
	cuda/ops/product.h \
	cuda/ops/program.c \
	cuda/ops/program.h \
	cuda/ops/program_source.c \
	cuda/ops/recurrent.c \
	cuda/ops/rows.c \
	cuda/ops/sort.c \
	cuda/ops/window.c \
	cuda/sources.h
cuda_built_sources = cuda/sources.c
else
cuda_sources += cuda/absent.c
endif

## The text that NVRTC compiles. Each file becomes a string that cuda/sources.h declares.
cuda_kernel_files = \
	cuda/kernels/adam.cu \
	cuda/kernels/arguments.h \
	cuda/kernels/attention.cu \
	cuda/kernels/attention_decode.cu \
	cuda/kernels/attention_gradient.cu \
	cuda/kernels/attention_head.cu \
	cuda/kernels/attention_tiles.cu \
	cuda/kernels/batch.cu \
	cuda/kernels/copy.cu \
	cuda/kernels/cross_entropy.cu \
	cuda/kernels/depthwise.cu \
	cuda/kernels/fourier.cu \
	cuda/kernels/gather.cu \
	cuda/kernels/iota_random.cu \
	cuda/kernels/labels.cu \
	cuda/kernels/matmul.cu \
	cuda/kernels/norm.cu \
	cuda/kernels/norm_gradient.cu \
	cuda/kernels/packs.cu \
	cuda/kernels/partial_sums.cu \
	cuda/kernels/pointwise.cu \
	cuda/kernels/pointwise_math.cu \
	cuda/kernels/product_lines.cu \
	cuda/kernels/program.cu \
	cuda/kernels/recurrent.cu \
	cuda/kernels/recurrent_cell.cu \
	cuda/kernels/recurrent_gradient.cu \
	cuda/kernels/reduce.cu \
	cuda/kernels/rows.cu \
	cuda/kernels/scan.cu \
	cuda/kernels/scatter.cu \
	cuda/kernels/scatter_targets.cu \
	cuda/kernels/sizes.cu \
	cuda/kernels/softmax.cu \
	cuda/kernels/softmax_gradient.cu \
	cuda/kernels/sort.cu \
	cuda/kernels/sort_indices.cu \
	cuda/kernels/sort_keys.cu \
	cuda/kernels/tensor_cores.cu \
	cuda/kernels/thin_product.cu \
	cuda/kernels/threads.cu \
	cuda/kernels/tiled_product.cu \
	cuda/kernels/tiles.cu \
	cuda/kernels/types.cu \
	cuda/kernels/window.cu
EXTRA_DIST += $(cuda_kernel_files)
CLEANFILES += cuda/sources.c

cuda/sources.c: $(cuda_kernel_files)
	$(AM_V_GEN)$(MKDIR_P) cuda && { \
		echo '#include "cuda/sources.h"' && \
		for file in $(cuda_kernel_files); do \
			name=$${file##*/} && \
			echo "const char source_of_$${name%.*}[] = {" && \
			od -An -v -td1 $(srcdir)/$$file | sed 's/[0-9][0-9]*/&,/g' && \
			echo '0};' || exit; \
		done; \
	} >$@.new && mv $@.new $@
