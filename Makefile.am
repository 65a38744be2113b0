## Each folder lists its own files in a Makefile.inc. This file says what is made of them.

ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -D_GNU_SOURCE -include config.h -I$(top_srcdir) -I$(top_srcdir)/include \
	$(PROTOBUF_C_CFLAGS) $(ZLIB_CFLAGS) $(LIBPNG_CFLAGS) $(LIBJPEG_CFLAGS) $(JANSSON_CFLAGS) \
	$(LIBZIP_CFLAGS) $(LIBTIFF_CFLAGS) $(LIBWEBP_CFLAGS) $(OPENJPEG_CFLAGS) $(PCRE2_CFLAGS) \
	$(UTF8PROC_CFLAGS) $(SNDFILE_CFLAGS) $(SAMPLERATE_CFLAGS) $(LIBARCHIVE_CFLAGS) \
	$(NETTLE_CFLAGS) $(MPI_CFLAGS:-I%=-isystem %) $(CUNIT_CFLAGS) $(CUDA_CPPFLAGS)
## Hidden functions can't be replaced from outside, so they are inlined even in PIC code.
AM_CFLAGS = -std=c11 -O2 -pthread -fvisibility=hidden -fno-semantic-interposition \
	$(WARNING_CFLAGS) $(WERROR_CFLAGS)

system_libs = -lm -lpthread
library_libs = $(PROTOBUF_C_LIBS) $(ZLIB_LIBS) $(LIBPNG_LIBS) $(LIBJPEG_LIBS) $(JANSSON_LIBS) \
	$(UTF8PROC_LIBS) -ldl $(system_libs)

bin_PROGRAMS =
noinst_PROGRAMS =
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST = .clang-format .clang-tidy pyproject.toml requirements.txt requirements-test.txt \
	requirements-wheel.txt

include base/Makefile.inc
include graph/Makefile.inc
include formats/Makefile.inc
include runtime/Makefile.inc
include kernels/Makefile.inc
include cuda/Makefile.inc
include onnx/Makefile.inc
include train/Makefile.inc
include engine/Makefile.inc
include diagnose/Makefile.inc
include generate/Makefile.inc
include api/Makefile.inc
include cli/Makefile.inc
include examples/Makefile.inc
include python/Makefile.inc
include tests/Makefile.inc

## ---- The SIMD kernels, once for each instruction set ----

## -std=c11 turns off the contraction of a * b + c into one instruction. These loops call
## nothing of the user's, so no exception unwinds through them, and a debugger has -g's tables.
simd_cflags = -O3 -ffp-contract=fast -fno-math-errno -fno-asynchronous-unwind-tables
## Few processors run the plain kernels, so those are compiled for size.
plain_cflags = -DISA=plain -DISA_PLAIN -Os
avx2_cflags = -DISA=avx2 -DISA_AVX2 -mavx2 -mfma -mf16c
avx512_cflags = -DISA=avx512 -DISA_AVX512 -mavx512f -mavx512vl -mavx512bw -mavx512dq -mfma -mf16c
neon_cflags = -DISA=neon -DISA_NEON

simd_libraries = libplain.la
libplain_la_SOURCES = $(simd_sources)
libplain_la_CFLAGS = $(AM_CFLAGS) $(simd_cflags) $(plain_cflags)
if HOST_X86_64
simd_libraries += libavx2.la libavx512.la
libavx2_la_SOURCES = $(simd_sources)
libavx2_la_CFLAGS = $(AM_CFLAGS) $(simd_cflags) $(avx2_cflags)
libavx512_la_SOURCES = $(simd_sources)
libavx512_la_CFLAGS = $(AM_CFLAGS) $(simd_cflags) $(avx512_cflags)
endif
if HOST_AARCH64
simd_libraries += libneon.la
libneon_la_SOURCES = $(simd_sources)
libneon_la_CFLAGS = $(AM_CFLAGS) $(simd_cflags) $(neon_cflags)
endif

## ---- The internal libraries, which the unit tests link ----

noinst_LTLIBRARIES = $(simd_libraries) libcore.la libinternal.la

## All that the kernels need, and no library but libc: the part that is cross-compiled for tests.
libcore_la_SOURCES = $(base_sources) $(graph_sources) $(runtime_sources) $(kernels_sources)
libcore_la_LIBADD = $(simd_libraries)

libinternal_la_SOURCES = $(formats_sources) $(onnx_sources) $(proto_sources) $(train_sources) \
	$(cuda_sources) $(engine_sources) $(diagnose_sources) $(generate_sources) $(api_sources)
nodist_libinternal_la_SOURCES = $(cuda_built_sources)
libinternal_la_LIBADD = libcore.la

## ---- The installed libraries. Internal names have no prefix, so both must hide them. ----

include_HEADERS = include/onnxrun.h

lib_LTLIBRARIES = libonnxrun.la
libonnxrun_la_SOURCES =
libonnxrun_la_LIBADD = libinternal.la $(library_libs)
libonnxrun_la_LDFLAGS = -version-info 0:0:0 -no-undefined $(PACKING_LDFLAGS) \
	-Wl,--version-script=$(srcdir)/libonnxrun.map
EXTRA_libonnxrun_la_DEPENDENCIES = libonnxrun.map
EXTRA_DIST += libonnxrun.map

## An archive can hide a name only inside one object, so all the objects are first joined.
lib_LIBRARIES = libonnxrun.a
libonnxrun_a_SOURCES =
libonnxrun_a_LIBADD = libonnxrun.o
joined.o: libinternal.la
	$(AM_V_GEN)$(CC) -r -nostdlib -o $@ -Wl,--whole-archive .libs/libinternal.a
keep_public = $(OBJCOPY) --wildcard --keep-global-symbol='onr_*'
libonnxrun.o: joined.o
	$(AM_V_GEN)$(keep_public) joined.o $@
## The command also shares the library's arena and its loader of shared libraries.
libcommand.o: joined.o
	$(AM_V_GEN)$(keep_public) -G 'arena_*' -G library_require joined.o $@
ARFLAGS = cr

## What an example links.
program_libs = libonnxrun.a $(library_libs)

pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = onnxrun.pc

## ---- The ONNX message definitions, from the release that requirements.txt pins ----

proto_sources = onnx/onnx-data.pb-c.c onnx/onnx-data.pb-c.h onnx/onnx-ml.pb-c.c onnx/onnx-ml.pb-c.h

if GENERATE_PROTO
BUILT_SOURCES += $(proto_sources)
DISTCLEANFILES = $(proto_sources) onnx/onnx-data.proto onnx/onnx-ml.proto

onnx/onnx-ml.proto: requirements.txt scripts/fetch-onnx-proto
	$(AM_V_GEN)$(srcdir)/scripts/fetch-onnx-proto onnx $(PYTHON)

onnx/onnx-ml.pb-c.c: onnx/onnx-ml.proto
	$(AM_V_GEN)$(PROTOC_C) --proto_path=. --c_out=. onnx/onnx-ml.proto onnx/onnx-data.proto

onnx/onnx-ml.pb-c.h onnx/onnx-data.pb-c.c onnx/onnx-data.pb-c.h: onnx/onnx-ml.pb-c.c
	@touch $@
endif

## ---- The release tarball ----

## bench/run compiles this for itself.
EXTRA_DIST += bench/engines/repeat.c

## These folders go in whole. EXTRA_DIST would also take the build folder's namesakes.
dist-hook:
	cd $(srcdir) && \
	find . -maxdepth 1 \( -name 'LICENSE*' -o -name '*.md' -o -name .ci -o -name bench \
		-o -name docs -o -name models -o -name python -o -name scripts -o -name tests \) | \
	tar --create --exclude=__pycache__ --files-from=- examples/*.py | \
	tar --extract --skip-old-files --directory=$(abs_builddir)/$(distdir)

.PHONY: generated
generated: config.h $(BUILT_SOURCES)

## Lets scripts/lint ask for file lists and flags: make -s print-simd_sources
print-%:
	@echo $($*)
