dnl ONR_WARNINGS
dnl Sets WARNING_CFLAGS, and WERROR_CFLAGS for --enable-werror.
AC_DEFUN([ONR_WARNINGS], [
    AC_SUBST([WARNING_CFLAGS], ["m4_normalize([
        -Wall -Wextra -Wshadow -Wvla -Wstrict-prototypes -Wmissing-prototypes -Wpointer-arith
        -Wformat -Wformat-security -Wwrite-strings -Werror=implicit-function-declaration])"])
    AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
    AS_IF([test "$enable_werror" = yes], [WERROR_CFLAGS=-Werror])
    AC_SUBST([WERROR_CFLAGS])
])

dnl ONR_PACKED_RELOCATIONS
dnl Sets PACKING_LDFLAGS where the linker and the C library have packed relocations. The tables of
dnl operators and kernels hold thousands of pointers, each of which otherwise takes 24 more bytes.
AC_DEFUN([ONR_PACKED_RELOCATIONS], [
    AC_MSG_CHECKING([for packed relocations])
    onr_saved_ldflags=$LDFLAGS
    LDFLAGS="$LDFLAGS -Wl,--fatal-warnings,-z,pack-relative-relocs"
    AC_LINK_IFELSE([AC_LANG_PROGRAM([[#include <features.h>]],
            [[_Static_assert(__GLIBC_PREREQ(2, 36), "its loader has none");]])],
        [PACKING_LDFLAGS=-Wl,-z,pack-relative-relocs; AC_MSG_RESULT([yes])],
        [AC_MSG_RESULT([no])])
    LDFLAGS=$onr_saved_ldflags
    AC_SUBST([PACKING_LDFLAGS])
])

dnl ONR_INSTRUCTION_SETS
dnl Chooses the instruction sets that kernels/simd/ is compiled for, beside plain C. The choice
dnl depends on the host's architecture alone: the library picks among them at run time.
AC_DEFUN([ONR_INSTRUCTION_SETS], [
    AS_CASE([$host_cpu],
        [x86_64], [
            AC_DEFINE([HAVE_ISA_AVX2], [1], [The AVX2 kernels are compiled in.])
            AC_DEFINE([HAVE_ISA_AVX512], [1], [The AVX-512 kernels are compiled in.])
        ],
        [aarch64], [AC_DEFINE([HAVE_ISA_NEON], [1], [The NEON kernels are compiled in.])])
    AM_CONDITIONAL([HOST_X86_64], [test "$host_cpu" = x86_64])
    AM_CONDITIONAL([HOST_AARCH64], [test "$host_cpu" = aarch64])
])

dnl ONR_OPTIONAL_LIBRARY(PREFIX, NAME, FEATURES, [loaded], [MODULE = NAME])
dnl Uses the pkg-config MODULE when it is there, and then defines HAVE_PREFIX. --with-NAME
dnl insists on it, and --without-NAME leaves it out. A library that is `loaded' at run time is
dnl not linked, so onnxrun.pc does not require it.
AC_DEFUN([ONR_OPTIONAL_LIBRARY], [
    AC_ARG_WITH([$2], [AS_HELP_STRING([--without-$2], [do not support $3])])
    AS_IF([test "$with_$2" != no], [
        PKG_CHECK_MODULES([$1], m4_default([$5], [$2]), [
            AC_DEFINE([HAVE_$1], [1], [$3 are supported.])
            m4_ifblank([$4], [REQUIRED_MODULES="$REQUIRED_MODULES $2"])
        ], [
            AS_IF([test "$with_$2" = yes],
                [AC_MSG_ERROR([$2 is missing])],
                [AC_MSG_WARN([$2 is missing, so $3 are not supported])])
        ])
    ])
])

dnl ONR_CUDA
dnl Sets onr_has_cuda and defines HAVE_CUDA when NVIDIA's headers are there. Nothing is linked.
dnl --with-cuda insists on them, and may name the toolkit's folder.
AC_DEFUN([ONR_CUDA], [
    AC_ARG_WITH([cuda], [
AS_HELP_STRING([--with-cuda=DIR], [take the CUDA toolkit from DIR, not $CUDA_HOME or /usr/local/cuda])
AS_HELP_STRING([--without-cuda], [leave the CUDA back end out])])
    AS_CASE([$with_cuda],
        [yes | no | ""], [onr_cuda_home=${CUDA_HOME:-/usr/local/cuda}],
        [onr_cuda_home=$with_cuda])
    AS_IF([test "$with_cuda" != no], [
        AS_IF([test -d "$onr_cuda_home/include"], [CUDA_CPPFLAGS="-isystem $onr_cuda_home/include"])
        onr_saved_cppflags=$CPPFLAGS
        CPPFLAGS="$CPPFLAGS $CUDA_CPPFLAGS"
        AC_MSG_CHECKING([for the headers of CUDA 12 or later and cuDNN 9])
        AC_COMPILE_IFELSE([AC_LANG_SOURCE([[
            #include <cublasLt.h>
            #include <cuda.h>
            #include <cudnn.h>
            #include <nvrtc.h>
            _Static_assert(CUDA_VERSION >= 12000 && CUDNN_MAJOR == 9 && sizeof(void *) == 8, "");
        ]])], [onr_has_cuda=yes], [onr_has_cuda=no])
        AC_MSG_RESULT([$onr_has_cuda])
        CPPFLAGS=$onr_saved_cppflags
    ])
    AS_IF([test "$onr_has_cuda" = yes], [
        AC_DEFINE([HAVE_CUDA], [1], [The CUDA back end is compiled in.])
        AC_DEFINE_UNQUOTED([CUDA_LIBRARY_FOLDER], ["$onr_cuda_home/lib64"],
            [Where the tests find the real cuDNN and NVRTC.])
        dnl The tests' stand-in for NVRTC compiles the kernels with this.
        AC_CHECK_PROGS([CXX], [g++ c++ clang++], [g++])
    ], [
        CUDA_CPPFLAGS=
        AS_CASE([$with_cuda], [no | ""], [], [AC_MSG_ERROR([NVIDIA's headers are missing])])
    ])
    AC_SUBST([CUDA_CPPFLAGS])
])

dnl ONR_CCACHE
dnl Compiles through ccache when it is installed. Comes after all other checks, so that their
dnl test programs stay out of the cache.
AC_DEFUN([ONR_CCACHE], [
    AC_ARG_ENABLE([ccache], [AS_HELP_STRING([--disable-ccache], [do not compile through ccache])])
    AS_IF([test "$enable_ccache" != no], [AC_CHECK_PROG([CCACHE], [ccache], [ccache])])
    AS_CASE(["$CCACHE:$CC"], [:* | *:*ccache*], [], [CC="$CCACHE $CC"])
])
