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

dnl ONR_OPTIONAL_LIBRARY(PREFIX, MODULE, FILES, [loaded])
dnl Uses the pkg-config MODULE when it is there, and then defines HAVE_PREFIX. --with-MODULE
dnl insists on it, and --without-MODULE leaves it out. A library that is `loaded' at run time is
dnl not linked, so onnxrun.pc does not require it.
AC_DEFUN([ONR_OPTIONAL_LIBRARY], [
    AC_ARG_WITH([$2], [AS_HELP_STRING([--without-$2], [do not read $3])])
    AS_IF([test "$with_$2" != no], [
        PKG_CHECK_MODULES([$1], [$2], [
            AC_DEFINE([HAVE_$1], [1], [$3 can be read.])
            m4_ifblank([$4], [REQUIRED_MODULES="$REQUIRED_MODULES $2"])
        ], [
            AS_IF([test "$with_$2" = yes],
                [AC_MSG_ERROR([$2 is missing])],
                [AC_MSG_WARN([$2 is missing, so $3 cannot be read])])
        ])
    ])
])

dnl ONR_CCACHE
dnl Compiles through ccache when it is installed. Comes after all other checks, so that their
dnl test programs stay out of the cache.
AC_DEFUN([ONR_CCACHE], [
    AC_ARG_ENABLE([ccache], [AS_HELP_STRING([--disable-ccache], [do not compile through ccache])])
    AS_IF([test "$enable_ccache" != no], [AC_CHECK_PROG([CCACHE], [ccache], [ccache])])
    AS_CASE(["$CCACHE:$CC"], [:* | *:*ccache*], [], [CC="$CCACHE $CC"])
])
