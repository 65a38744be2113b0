/* Matrix products of tiles in shared memory, a warp at a time. Declared before this: `factor`, the
 * tiles' element type. With half, bfloat and tfloat they run on tensor cores, and with float they
 * do not.
 *
 * A tile has a line for each row of the left matrix, or each column of the right, and holds one
 * *slab* of the depth. Sums lie in registers as the mma instruction has them: in each piece of 16
 * by 8, the thread with lane 4g + t has rows g and g + 8 of columns 2t and 2t + 1. */

constexpr int PER_WORD = 4 / sizeof(factor);
constexpr int SLAB = 16 * PER_WORD;
constexpr int PITCH = 20 * PER_WORD; /* The 8 lines that a warp reads at once are in other banks. */

template <int LINES> struct alignas(WIDEST_ACCESS) tile {
    factor elements[LINES * PITCH];
};

inline int row_in_piece()
{
    return threadIdx.x % 32 / 4;
}

inline int column_in_piece()
{
    return threadIdx.x % 4 * 2;
}

template <int M, int N, class T>
inline void multiply_slab(float (&sums)[M][N][4], const T *left, const T *right)
{
    const auto word = [](const T *tile, int line, int index) {
        const int place = (line + row_in_piece()) * PITCH + (index + threadIdx.x % 4) * PER_WORD;
        return same_bits<unsigned>(*(const pack<T, PER_WORD> *)(tile + place));
    };
#pragma unroll
    for (int k = 0; k < 16; k += 8) {
        unsigned a[M][4];
#pragma unroll
        for (int i = 0; i < M * 4; i++) {
            a[i / 4][i % 4] = word(left, i / 4 * 16 + i % 2 * 8, k + i % 4 / 2 * 4);
        }
#pragma unroll
        for (int n = 0; n < N; n++) {
            const unsigned b[] = {word(right, n * 8, k), word(right, n * 8, k + 4)};
#pragma unroll
            for (int m = 0; m < M; m++) {
                multiply_piece(T{}, sums[m][n], a[m], b);
            }
        }
    }
}

template <int M, int N>
inline void multiply_slab(float (&sums)[M][N][4], const float *left, const float *right)
{
    typedef pack<float, 4> quad;
#pragma unroll 1
    for (int k = 0; k < 16; k += 4) {
        quad a[M * 2];
#pragma unroll
        for (int i = 0; i < M * 2; i++) {
            a[i] = *(const quad *)(left + (i * 8 + row_in_piece()) * PITCH + k);
        }
#pragma unroll
        for (int j = 0; j < N * 2; j++) {
            const quad b =
                *(const quad *)(right + (j / 2 * 8 + column_in_piece() + j % 2) * PITCH + k);
#pragma unroll
            for (int i = 0; i < M * 2; i++) {
                float &sum = sums[i / 2][j / 2][i % 2 * 2 + j % 2];
                sum = fma(a[i].at[0], b.at[0], sum);
                sum = fma(a[i].at[1], b.at[1], sum);
                sum = fma(a[i].at[2], b.at[2], sum);
                sum = fma(a[i].at[3], b.at[3], sum);
            }
        }
    }
}
