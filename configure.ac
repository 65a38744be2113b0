AC_PREREQ([2.69])
AC_INIT([onnxrun], [0.1.0])
AC_CONFIG_SRCDIR([onnxrun.pc.in])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([1.16 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_CANONICAL_HOST
dnl CFLAGS comes last in a command, so the usual default of -O2 would override the kernels' -O3.
dnl Makefile.am sets the levels, and a level in the user's CFLAGS still wins.
: "${CFLAGS=-g}"
AC_PROG_CC
AM_PROG_AR
AC_CHECK_TOOL([OBJCOPY], [objcopy])
AS_IF([test -z "$OBJCOPY"], [AC_MSG_ERROR([objcopy is missing; install binutils])])
PKG_PROG_PKG_CONFIG

dnl Makefile.am makes the static library from the shared library's objects, so that each source
dnl is compiled once.
LT_INIT([disable-static pic-only])

ONR_WARNINGS
ONR_PACKED_RELOCATIONS
ONR_INSTRUCTION_SETS
AS_CASE([$CFLAGS], [*-fsanitize=*], [AC_DEFINE([HAVE_SANITIZER], [1], [CFLAGS has a sanitizer.])])

AC_ARG_ENABLE([kernels-only],
    [AS_HELP_STRING([--enable-kernels-only],
        [look for no library but CUnit: enough for `make check-kernels' when cross-compiling])])
AS_IF([test "$enable_kernels_only" != yes], [
    PKG_CHECK_MODULES([PROTOBUF_C], [libprotobuf-c >= 1.4.0])
    PKG_CHECK_MODULES([ZLIB], [zlib])
    PKG_CHECK_MODULES([JANSSON], [jansson])
    PKG_CHECK_MODULES([UTF8PROC], [libutf8proc])
    REQUIRED_MODULES="libprotobuf-c zlib jansson libutf8proc"
    ONR_OPTIONAL_LIBRARY([LIBPNG], [libpng], [PNG images])
    ONR_OPTIONAL_LIBRARY([LIBJPEG], [libjpeg], [JPEG images])
    ONR_OPTIONAL_LIBRARY([LIBZIP], [libzip], [.npz archives], [loaded])
    dnl Before 4.5 its messages could be silenced only for the whole process.
    ONR_OPTIONAL_LIBRARY([LIBTIFF], [libtiff], [TIFF images], [loaded], [libtiff-4 >= 4.5])
    ONR_OPTIONAL_LIBRARY([LIBWEBP], [libwebp], [WebP images], [loaded])
    ONR_OPTIONAL_LIBRARY([OPENJPEG], [openjpeg], [JPEG 2000 images], [loaded], [libopenjp2])
    ONR_OPTIONAL_LIBRARY([PCRE2], [pcre2], [regular expressions], [loaded], [libpcre2-8 >= 10.30])
    dnl MP3 came in 1.1.
    ONR_OPTIONAL_LIBRARY([SNDFILE], [sndfile], [audio files], [loaded], [sndfile >= 1.1])
    ONR_OPTIONAL_LIBRARY([SAMPLERATE], [samplerate], [changes of sample rate], [loaded])
    ONR_OPTIONAL_LIBRARY([LIBARCHIVE], [libarchive], [archives of models], [loaded])
    ONR_OPTIONAL_LIBRARY([NETTLE], [nettle], [checksums of models], [loaded])
    ONR_OPTIONAL_LIBRARY([MPI], [mpi], [trainings on several machines], [loaded], [ompi-c >= 3])
    ONR_CUDA
])
AM_CONDITIONAL([HAVE_CUDA], [test "$onr_has_cuda" = yes])
AC_SUBST([REQUIRED_MODULES])
PKG_CHECK_MODULES([CUNIT], [cunit], [],
    [AC_MSG_WARN([CUnit is missing, so the unit tests cannot be built])])

dnl A release tarball carries the generated C, and so needs neither protoc-c nor Python.
AM_CONDITIONAL([GENERATE_PROTO], [test ! -f "$srcdir/onnx/onnx-ml.pb-c.c"])
AC_CHECK_PROG([PROTOC_C], [protoc-c], [protoc-c])
AM_COND_IF([GENERATE_PROTO], [
    AS_IF([test -z "$PROTOC_C" && test "$enable_kernels_only" != yes],
        [AC_MSG_ERROR([protoc-c is missing; install protobuf-c-compiler])])
])

dnl Every source includes config.h, so naming the flags there recompiles all when they change.
AC_DEFINE_UNQUOTED([CONFIGURED_COMPILER], ["$CC $CFLAGS $WERROR_CFLAGS"],
    [The compiler and the flags that configure chose.])

ONR_CCACHE

AC_CONFIG_FILES([Makefile onnxrun.pc])
AC_OUTPUT
