/* The element types, and ONNX's Cast between them, as in base/tensor/types.c. Each type is computed
 * in a wide one: float, double, i64 or u64. */

typedef long long i64;
typedef unsigned long long u64;

struct half {
    unsigned short bits;
};

struct bfloat {
    unsigned short bits;
};

struct boolean {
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

template <class T, class SOURCE> inline T same_bits(SOURCE x)
{
    union {
        SOURCE source;
        T target;
    } both = {x};
    return both.target;
}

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

/* An inexact result is made odd, so that rounding it again to 16 bits equals rounding once. */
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

template <> struct as<boolean> {
    typedef i64 wide;

    static wide widen(boolean x)
    {
        return x.bits != 0;
    }
    template <class W> static boolean from(W x)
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

/* ---- The types of base/tensor/compact_types.h ---- */

template <int BITS, bool IS_SIGNED> struct compact_integer {
    unsigned char bits;
};

template <int BITS, bool IS_SIGNED> struct as<compact_integer<BITS, IS_SIGNED>> {
    typedef i64 wide;
    typedef compact_integer<BITS, IS_SIGNED> element;
    static constexpr int MASK = (1 << BITS) - 1;
    static constexpr int SIGN = IS_SIGNED << (BITS - 1);

    static wide widen(element x)
    {
        return (x.bits & MASK & ~SIGN) - (x.bits & SIGN);
    }
    static element from(i64 x)
    {
        return {(unsigned char)(x & MASK)};
    }
    static element from(u64 x)
    {
        return from((i64)x);
    }
    static element from(double x)
    {
        return from(x > -SIGN - 1 && x < MASK - SIGN + 1 ? (i64)x : 0);
    }
};

typedef compact_integer<4, true> sbits4;
typedef compact_integer<4, false> ubits4;
typedef compact_integer<2, true> sbits2;
typedef compact_integer<2, false> ubits2;

/* TOP is the code of the largest finite number. NOT_A_NUMBER is that of a positive NaN: SIGN itself
 * where negative zero stands for NaN, and 0 where nothing does. */
template <int BITS, int FRACTION, int BIAS, int TOP, int NOT_A_NUMBER> struct compact_float {
    unsigned char bits;
};

template <int BITS, int FRACTION, int BIAS, int TOP, int NOT_A_NUMBER>
struct as<compact_float<BITS, FRACTION, BIAS, TOP, NOT_A_NUMBER>> {
    typedef float wide;
    typedef compact_float<BITS, FRACTION, BIAS, TOP, NOT_A_NUMBER> element;
    static constexpr int SIGN = 1 << (BITS - 1);
    /* An infinity or a NaN follows the finite numbers, if the type has either. */
    static constexpr int OVERFLOWED = NOT_A_NUMBER ? TOP + 1 : TOP;

    static float power_of_two(int exponent)
    {
        return __uint_as_float((unsigned)(exponent + 127) << 23);
    }
    static wide widen(element x)
    {
        const int rest = x.bits & (SIGN - 1);
        const int exponent = rest >> FRACTION > 1 ? rest >> FRACTION : 1;
        float magnitude =
            (float)(rest - ((exponent - 1) << FRACTION)) * power_of_two(exponent - BIAS - FRACTION);
        if (rest > TOP || (NOT_A_NUMBER == SIGN && x.bits == SIGN)) {
            const bool is_infinite = rest == OVERFLOWED && rest != NOT_A_NUMBER;
            magnitude = is_infinite ? infinity() : __uint_as_float(0x7fc00000U);
        }
        return __uint_as_float(__float_as_uint(magnitude) | (x.bits & SIGN ? 0x80000000U : 0));
    }
    static element from(float x)
    {
        const int sign = __float_as_uint(x) >> 31 ? SIGN : 0;
        if (x != x) {
            return {(unsigned char)(NOT_A_NUMBER ? sign | NOT_A_NUMBER : sign ^ SIGN)};
        }
        const float magnitude = fabs(x) < 0x1p20F ? fabs(x) : 0x1p20F;
        const int own = (int)(__float_as_uint(magnitude) >> 23) - 127;
        const int exponent = own > 1 - BIAS ? own : 1 - BIAS;
        const int rest = ((exponent + BIAS - 1) << FRACTION) +
                         (int)rint(magnitude * power_of_two(FRACTION - exponent));
        const bool drops_sign = rest == 0 && NOT_A_NUMBER == SIGN;
        return {(unsigned char)((drops_sign ? 0 : sign) | (rest > TOP ? OVERFLOWED : rest))};
    }
    template <class W> static element from(W x)
    {
        return from(round_to_odd((double)x));
    }
};

typedef compact_float<8, 3, 7, 0x7e, 0x7f> float8e4m3fn;
typedef compact_float<8, 3, 8, 0x7f, 0x80> float8e4m3fnuz;
typedef compact_float<8, 2, 15, 0x7b, 0x7e> float8e5m2;
typedef compact_float<8, 2, 16, 0x7f, 0x80> float8e5m2fnuz;
typedef compact_float<6, 3, 1, 0x1f, 0> float6e2m3;
typedef compact_float<6, 2, 3, 0x1f, 0> float6e3m2;
typedef compact_float<4, 1, 1, 0x7, 0> float4e2m1;

struct float8e8m0 {
    unsigned char bits;
};

template <> struct as<float8e8m0> {
    typedef double wide;

    static wide widen(float8e8m0 x)
    {
        return __longlong_as_double(x.bits == 0xff ? 0x7ff8LL << 48
                                                   : (x.bits - 127 + 1023LL) << 52);
    }
    template <class W> static float8e8m0 from(W x)
    {
        const double magnitude = fabs((double)x);
        if (!(magnitude >= 0x1p-127 && magnitude <= 0x1p127)) {
            return {0xff};
        }
        /* The first bit of the fraction rounds the exponent up. */
        return {(unsigned char)(((same_bits<u64>(magnitude) + (1ULL << 51)) >> 52) - 1023 + 127)};
    }
};

/* ---- Complex numbers, which are only moved. A string is moved as a complex128. ---- */

template <class PART> struct pair_of {
    PART parts[2];

    pair_of() = default;
    pair_of(int number) : parts{(PART)number, 0}
    {
    }
};

template <class PART> struct as<pair_of<PART>> {
    typedef pair_of<PART> wide;

    static wide widen(wide x)
    {
        return x;
    }
    static wide from(wide x)
    {
        return x;
    }
};

typedef pair_of<unsigned> complex64;
typedef pair_of<u64> complex128;

/* ---- Any type ---- */

template <int N, class FIRST, class... REST> struct nth_type : nth_type<N - 1, REST...> {
};

template <class FIRST, class... REST> struct nth_type<0, FIRST, REST...> {
    typedef FIRST type;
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
