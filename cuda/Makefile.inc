## The sources and headers of cuda/, one a line, as paths from the root.
cuda_sources = cuda/backend.h

if HAVE_CUDA
cuda_sources += \
	cuda/attention.c \
	cuda/backend.c \
	cuda/chain.c \
	cuda/code.c \
	cuda/code.h \
	cuda/compile.c \
	cuda/compile.h \
	cuda/convolution.c \
	cuda/disk_cache.c \
	cuda/disk_cache.h \
	cuda/engines.c \
	cuda/engines.h \
	cuda/families.c \
	cuda/families.h \
	cuda/fourier.c \
	cuda/gpu.c \
	cuda/gpu.h \
	cuda/indexing.c \
	cuda/libraries.c \
	cuda/libraries.h \
	cuda/loops.c \
	cuda/loops.h \
	cuda/matmul.c \
	cuda/movement.c \
	cuda/order.c \
	cuda/queue.c \
	cuda/queue.h \
	cuda/reduction.c \
	cuda/search.c \
	cuda/search.h \
	cuda/sources.h \
	cuda/window.c
cuda_built_sources = cuda/sources.c
else
cuda_sources += cuda/absent.c
endif

## The text that NVRTC compiles. Each file becomes a string that cuda/sources.h declares.
cuda_kernel_files = \
	cuda/kernels/arguments.h \
	cuda/kernels/attention.cu \
	cuda/kernels/chain.cu \
	cuda/kernels/cumulative.cu \
	cuda/kernels/elements.cu \
	cuda/kernels/fourier.cu \
	cuda/kernels/gather.cu \
	cuda/kernels/keys.cu \
	cuda/kernels/labels.cu \
	cuda/kernels/literal.cu \
	cuda/kernels/order.cu \
	cuda/kernels/picks.cu \
	cuda/kernels/product.cu \
	cuda/kernels/reduce.cu \
	cuda/kernels/rows.cu \
	cuda/kernels/scatter.cu \
	cuda/kernels/sequence.cu \
	cuda/kernels/sort.cu \
	cuda/kernels/threads.cu \
	cuda/kernels/vocabulary.cu \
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
