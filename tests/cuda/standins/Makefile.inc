## Stand-ins for NVIDIA's libraries. `make standins` builds them, and nothing installs them.

standins_sources = \
	tests/cuda/standins/convolution.c \
	tests/cuda/standins/cublaslt.c \
	tests/cuda/standins/cublaslt_descriptors.c \
	tests/cuda/standins/cudnn.c \
	tests/cuda/standins/cudnn_descriptors.c \
	tests/cuda/standins/driver.c \
	tests/cuda/standins/faults.c \
	tests/cuda/standins/files.c \
	tests/cuda/standins/memory.c \
	tests/cuda/standins/modules.c \
	tests/cuda/standins/nvrtc.c \
	tests/cuda/standins/rules.c \
	tests/cuda/standins/streams.c \
	tests/cuda/standins/tensor_cores.c \
	tests/cuda/standins/threads.c \
	tests/cuda/standins/views.c
standins_headers = \
	tests/cuda/standins/convolution.h \
	tests/cuda/standins/cublaslt.h \
	tests/cuda/standins/cudnn.h \
	tests/cuda/standins/machine.h \
	tests/cuda/standins/standins.h
misuse_sources = \
	tests/cuda/standins/misuse.c \
	tests/cuda/standins/misuse_driver.c \
	tests/cuda/standins/misuse_libraries.c

EXTRA_DIST += $(standins_sources) $(standins_headers) $(misuse_sources) \
	tests/cuda/standins/README.md \
	tests/cuda/standins/h100.json \
	tests/cuda/standins/misuse.h \
	tests/cuda/standins/prelude.hpp \
	tests/cuda/standins/test_standins.py

.PHONY: standins

if HAVE_CUDA
standins_links = standins/libcuda.so.1 standins/libnvrtc.so.13 standins/libcublasLt.so.13 \
	standins/libcudnn.so.9
standins_files = standins/libstandins.so $(standins_links) standins/prelude.hpp \
	standins/h100.json standins/misuse
CLEANFILES += $(standins_files)

## Without CFLAGS: a sanitizer would lose its way among the fibers.
standins_compile = $(CC) -std=c11 -O2 -g -pthread -D_GNU_SOURCE -include config.h \
	-I$(abs_top_srcdir) $(CUDA_CPPFLAGS) $(WARNING_CFLAGS) $(WERROR_CFLAGS)

standins: $(standins_files)

## -z nodelete, because the signal handlers outlive a dlclose.
standins/libstandins.so: $(standins_sources) $(standins_headers) config.h
	@$(MKDIR_P) standins
	$(AM_V_CCLD)$(standins_compile) -DSTANDIN_COMPILER='"$(CXX)"' -shared -fPIC \
		-fvisibility=hidden -Wl,-soname,libstandins.so -Wl,-z,nodelete -Wl,-z,defs -o $@ \
		$(standins_sources:%=$(abs_top_srcdir)/%) -ldl -lm

$(standins_links): | standins/libstandins.so
	$(AM_V_at)ln -sf libstandins.so $@

standins/prelude.hpp: tests/cuda/standins/machine.h tests/cuda/standins/prelude.hpp
	@$(MKDIR_P) standins
	$(AM_V_GEN)cat $(abs_top_srcdir)/tests/cuda/standins/machine.h \
		$(abs_top_srcdir)/tests/cuda/standins/prelude.hpp >$@

standins/h100.json: tests/cuda/standins/h100.json
	@$(MKDIR_P) standins
	$(AM_V_GEN)cat $(abs_top_srcdir)/tests/cuda/standins/h100.json >$@

standins/misuse: $(misuse_sources) tests/cuda/standins/misuse.h config.h
	@$(MKDIR_P) standins
	$(AM_V_CCLD)$(standins_compile) -o $@ $(misuse_sources:%=$(abs_top_srcdir)/%) -ldl -lm
endif
