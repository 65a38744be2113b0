/* Packs: a thread's neighbouring elements, which move in 16-byte accesses where they can. */

template <class T, int N> constexpr int pack_alignment()
{
    return sizeof(T) * N < WIDEST_ACCESS ? sizeof(T) * N : WIDEST_ACCESS;
}

template <class T, int N> struct alignas(pack_alignment<T, N>()) pack {
    T at[N];
};

/* The places past `count`, which is at least 1, repeat the first element. */
template <class T, int N>
inline pack<T, N> read_pack(const T *first, i64 step, int count, bool is_wide)
{
    if (is_wide && count == N) {
        return *(const pack<T, N> *)first;
    }
    pack<T, N> read;
    read.at[0] = *first;
    count = step == 0 ? 1 : count;
#pragma unroll
    for (int i = 1; i < N; i++) {
        read.at[i] = i < count ? first[i * step] : read.at[0];
    }
    return read;
}

template <class T, int N>
inline void write_pack(T *first, i64 step, int count, bool is_wide, const pack<T, N> &written)
{
    if (is_wide && count == N) {
        *(pack<T, N> *)first = written;
        return;
    }
#pragma unroll
    for (int i = 0; i < N; i++) {
        if (i < count) {
            first[i * step] = written.at[i];
        }
    }
}

template <class T, class SOURCE> struct conversion {
    static T of(SOURCE x)
    {
        return as<T>::from(as<SOURCE>::widen(x));
    }
};

template <class T> struct conversion<T, T> {
    static T of(T x)
    {
        return x;
    }
};

/* As a type T, with zeros past `count`, which may be anything. */
template <class T, int N, class SOURCE>
inline pack<T, N> read_padded(const SOURCE *first, i64 step, i64 count, bool is_wide)
{
    pack<T, N> converted = {};
    if (count >= N) {
        const pack<SOURCE, N> read = read_pack<SOURCE, N>(first, step, N, is_wide);
#pragma unroll
        for (int i = 0; i < N; i++) {
            converted.at[i] = conversion<T, SOURCE>::of(read.at[i]);
        }
    } else if (count > 0) {
#pragma unroll
        for (int i = 0; i < N; i++) {
            converted.at[i] = i < count ? conversion<T, SOURCE>::of(first[i * step]) : T{};
        }
    }
    return converted;
}

/* A place in a nest: where each view has the pack that the loops have reached. */
template <int VIEWS, int N> struct cursor {
    const nest &over;
    const strided *views;
    i64 offsets[VIEWS];
    int count; /* Of the pack's elements. */

    cursor(const nest &loops, const strided *all) : over(loops), views(all), offsets{}, count(N)
    {
    }
    /* From the start of one part's loops to this index of theirs. */
    cursor moved(int part, i64 index) const
    {
        cursor next = *this;
        const int end = over.ends[part];
#pragma unroll 1
        for (int loop = part > 0 ? over.ends[part - 1] : 0; loop < end; loop++) {
            const i64 rest = loop + 1 < end ? divide(index, over.sizes[loop]) : 0;
            i64 along = index - rest * over.sizes[loop].size;
            index = rest;
            if (loop == over.packed) {
                along *= N;
                next.count = over.length - along < N ? (int)(over.length - along) : N;
            }
#pragma unroll
            for (int i = 0; i < VIEWS; i++) {
                next.offsets[i] += along * views[i].strides[loop];
            }
        }
        return next;
    }
    i64 step(int view) const
    {
        return views[view].strides[over.packed];
    }
    template <class T> pack<T, N> read(int view, i64 further = 0) const
    {
        return read_pack<T, N>((const T *)views[view].data + offsets[view] + further, step(view),
                               count, over.wide >> view & 1);
    }
    template <class T> void write(int view, const pack<T, N> &written) const
    {
        write_pack((T *)views[view].data + offsets[view], step(view), count, over.wide >> view & 1,
                   written);
    }
};
