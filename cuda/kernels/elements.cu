/* The element types, and ONNX's Cast between them, as in base/types.c. Each type is computed in a
 * wide one: float, double, i64 or u64. */

typedef long long i64;
typedef unsigned long long u64;

struct half {
    unsigned short bits;
};

struct bfloat {
    unsigned short bits;
};

struct truth {
    unsigned char bits;
};

#ifdef __CUDACC_RTC__
inline float half_to_float(unsigned short bits)
{
    float real;
    asm("cvt.f32.f16 %0, %1;" : "=f"(real) : "h"(bits));
    return real;
}

inline unsigned short float_to_half(float real)
{
    unsigned short bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(real));
    return bits;
}
#endif

inline float infinity()
{
    return __uint_as_float(0x7f800000U);
}

inline i64 to_signed(double real)
{
    if (real >= 0x1p63) {
        return 0x7fffffffffffffffLL;
    }
    if (real <= -0x1p63) {
        return -0x7fffffffffffffffLL - 1;
    }
    return real != real ? 0 : (i64)real;
}

inline u64 to_unsigned(double real)
{
    if (real >= 0x1p64) {
        return ~0ULL;
    }
    return real >= 0x1p63 ? (u64)real : (u64)to_signed(real);
}

/* An inexact result is made odd, so that rounding it again to 16 bits is as good as rounding once.
 */
inline float round_to_odd(double real)
{
    const float nearest = (float)real;
    if (nearest == real || real != real) {
        return nearest;
    }
    const unsigned toward_zero = __float_as_uint(nearest) - (fabs((double)nearest) > fabs(real));
    return __uint_as_float(toward_zero | 1);
}

template <bool IS_SIGNED> struct wide_integer {
    typedef i64 type;
};

template <> struct wide_integer<false> {
    typedef u64 type;
};

/* as<T>::from() converts any wide number to T, and widen() goes back. */
template <class T> struct as {
    static constexpr bool IS_SIGNED = (T)-1 < (T)1;
    typedef typename wide_integer<IS_SIGNED>::type wide;

    static wide widen(T x)
    {
        return x;
    }
    static T from(i64 x)
    {
        return (T)x;
    }
    static T from(u64 x)
    {
        return (T)x;
    }
    static T from(double x)
    {
        return sizeof(T) == 8 && !IS_SIGNED ? (T)to_unsigned(x) : (T)to_signed(x);
    }
    static wide highest()
    {
        return (wide)(~0ULL >> (64 - 8 * sizeof(T) + IS_SIGNED));
    }
    static wide lowest()
    {
        return IS_SIGNED ? ~highest() : 0;
    }
};

template <> struct as<truth> {
    typedef i64 wide;

    static wide widen(truth x)
    {
        return x.bits != 0;
    }
    template <class W> static truth from(W x)
    {
        return {x != 0};
    }
    static wide highest()
    {
        return 1;
    }
    static wide lowest()
    {
        return 0;
    }
};

template <class R> struct as_real {
    typedef R wide;

    static wide widen(R x)
    {
        return x;
    }
    template <class W> static R from(W x)
    {
        return (R)x;
    }
    static wide highest()
    {
        return infinity();
    }
    static wide lowest()
    {
        return -infinity();
    }
};

template <> struct as<float> : as_real<float> {
};

template <> struct as<double> : as_real<double> {
};

template <> struct as<half> : as_real<float> {
    static float widen(half x)
    {
        return half_to_float(x.bits);
    }
    static half from(float x)
    {
        return {float_to_half(x)};
    }
    template <class W> static half from(W x)
    {
        return from(round_to_odd((double)x));
    }
};

template <> struct as<bfloat> : as_real<float> {
    static float widen(bfloat x)
    {
        return __uint_as_float((unsigned)x.bits << 16);
    }
    static bfloat from(float x)
    {
        const unsigned bits = __float_as_uint(x);
        const unsigned rounded = x != x ? bits | 0x400000U : bits + 0x7fffU + (bits >> 16 & 1);
        return {(unsigned short)(rounded >> 16)};
    }
    template <class W> static bfloat from(W x)
    {
        return from(round_to_odd((double)x));
    }
};

template <class T> inline typename as<T>::wide load(const strided &view, i64 offset)
{
    return as<T>::widen(((const T *)view.data)[offset]);
}

template <class T, class W> inline void store(const strided &view, i64 offset, W number)
{
    ((T *)view.data)[offset] = as<T>::from(number);
}

/* The nearest number that a T holds. */
template <class T, class W> inline typename as<T>::wide rounded(W number)
{
    return as<T>::widen(as<T>::from(number));
}

template <class W> inline W add_product(W total, W a, W b)
{
    return fma(a, b, total);
}

inline u64 add_product(u64 total, u64 a, u64 b)
{
    return total + a * b;
}

/* Sums and products of integers wrap, which only unsigned ones may. */
inline i64 add_product(i64 total, i64 a, i64 b)
{
    return (i64)((u64)total + (u64)a * (u64)b);
}
