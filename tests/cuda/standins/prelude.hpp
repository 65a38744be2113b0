// CUDA's built-in names, for kernel text that is compiled for the host. The build puts machine.h
// in front of this file. Only what the project's kernels use is here, so the rest fails to compile.

__attribute__((section(".data"))) static standin_machine *standin_state;

// Kernels have no other variables outside their stacks, so shared memory is the module's .bss.
extern "C" __attribute__((visibility("hidden"))) char __bss_start[], _end[];

#define __global__
#define __device__
#define __grid_constant__
#define __launch_bounds__(...)
#define __forceinline__ inline
#define __noinline__
#define __shared__ static

#define threadIdx (static_cast<const standin_index &>(standin_state->thread))
#define blockIdx (static_cast<const standin_index &>(standin_state->block))
#define blockDim (static_cast<const standin_index &>(standin_state->block_size))
#define gridDim (static_cast<const standin_index &>(standin_state->grid_size))

#define __syncthreads() standin_state->barrier(__LINE__)
#define __shfl_xor_sync(mask, value, distance) standin_shuffle(mask, value, distance, __LINE__)

#define STANDIN_SHUFFLE(type)                                                      \
    inline type standin_shuffle(unsigned mask, type value, int distance, int line) \
    {                                                                              \
        unsigned long long bits = 0;                                               \
        __builtin_memcpy(&bits, &value, sizeof value);                             \
        bits = standin_state->shuffle(mask, bits, distance, line);                 \
        __builtin_memcpy(&value, &bits, sizeof value);                             \
        return value;                                                              \
    }
STANDIN_SHUFFLE(int)
STANDIN_SHUFFLE(unsigned)
STANDIN_SHUFFLE(long long)
STANDIN_SHUFFLE(unsigned long long)
STANDIN_SHUFFLE(float)
STANDIN_SHUFFLE(double)

#define STANDIN_REINTERPRET(name, from, to)   \
    inline to name(from value)                \
    {                                         \
        return __builtin_bit_cast(to, value); \
    }
STANDIN_REINTERPRET(__float_as_uint, float, unsigned)
STANDIN_REINTERPRET(__uint_as_float, unsigned, float)
STANDIN_REINTERPRET(__double_as_longlong, double, long long)
STANDIN_REINTERPRET(__longlong_as_double, long long, double)

inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b)
{
    return static_cast<unsigned __int128>(a) * b >> 64;
}

inline void sincospi(double half_turns, double *sine, double *cosine)
{
    const long double angle = half_turns * 3.14159265358979323846264338L;
    *sine = static_cast<double>(__builtin_sinl(angle));
    *cosine = static_cast<double>(__builtin_cosl(angle));
}

// Threads change only at barriers and shuffles, so plain code is atomic.
inline unsigned long long atomicCAS(unsigned long long *address, unsigned long long expected,
                                    unsigned long long value)
{
    unsigned long long old = *address;
    if (old == expected) {
        *address = value;
    }
    return old;
}

inline unsigned atomicInc(unsigned *address, unsigned limit)
{
    unsigned old = *address;
    *address = old >= limit ? 0 : old + 1;
    return old;
}

inline void __threadfence()
{
}

// Stands for the PTX instruction mma.sync.aligned.FORM, with float32 sums and the layouts row.col.
#define __mma_sync(form, sums, a, b) standin_state->multiply(form, sums, a, b, __LINE__)

inline float half_to_float(unsigned short bits)
{
    return standin_state->widen_half(bits);
}

inline unsigned short float_to_half(float number)
{
    return standin_state->narrow_half(number);
}

// The overloads are the C library's functions under other names, which costs no code to compile.
#define STANDIN_UNARY(name)               \
    float name(float) __asm__(#name "f"); \
    double name(double) __asm__(#name);
#define STANDIN_BINARY(name)                     \
    float name(float, float) __asm__(#name "f"); \
    double name(double, double) __asm__(#name);
STANDIN_UNARY(fabs)
STANDIN_UNARY(floor)
STANDIN_UNARY(ceil)
STANDIN_UNARY(rint)
STANDIN_UNARY(sqrt)
STANDIN_UNARY(exp)
STANDIN_UNARY(expm1)
STANDIN_UNARY(log)
STANDIN_UNARY(log1p)
STANDIN_UNARY(erf)
STANDIN_UNARY(sin)
STANDIN_UNARY(cos)
STANDIN_UNARY(tan)
STANDIN_UNARY(asin)
STANDIN_UNARY(acos)
STANDIN_UNARY(atan)
STANDIN_UNARY(sinh)
STANDIN_UNARY(cosh)
STANDIN_UNARY(tanh)
STANDIN_UNARY(asinh)
STANDIN_UNARY(acosh)
STANDIN_UNARY(atanh)
STANDIN_BINARY(fmod)
STANDIN_BINARY(fmax)
STANDIN_BINARY(fmin)

static inline float fma(float x, float y, float z)
{
    return __builtin_fmaf(x, y, z);
}

static inline double fma(double x, double y, double z)
{
    return __builtin_fma(x, y, z);
}

// CUDA's pow misses exact results: 3 to the power 1 is just under 3. This one misses all but 1.
static inline float pow(float x, float y)
{
    const float exact = __builtin_powf(x, y);
    return __builtin_fabsf(exact) == 1 ? exact : exact * (1 - 0x1p-24F);
}

static inline double pow(double x, double y)
{
    const double exact = __builtin_pow(x, y);
    return __builtin_fabs(exact) == 1 ? exact : exact * (1 - 0x1p-53);
}

constexpr int standin_thread_limit(int threads, int = 0)
{
    return threads;
}

#define STANDIN_EXPORT(name, threads)                                                             \
    namespace name##_space                                                                        \
    {                                                                                             \
        static_assert(sizeof(arguments) <= 4096, "the parameter has more than 4,096 bytes");      \
        static void standin_run(const void *parameter)                                            \
        {                                                                                         \
            name(*static_cast<const arguments *>(parameter));                                     \
        }                                                                                         \
        extern "C" __attribute__((visibility("default")))                                         \
        const standin_kernel standin_kernel_##name = {standin_run,    sizeof(arguments), threads, \
                                                      &standin_state, __bss_start,       _end};   \
    }
