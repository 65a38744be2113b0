/* The stages of a Fourier transform, by the methods of kernels/nn/fft.c and in double. Each
 * has a thread for each number of each row. The inverse is the forward transform between
 * conjugates. Declared before this: element. */

typedef fourier_arguments arguments;

inline complex_number times(complex_number a, complex_number b)
{
    return {a.real * b.real - a.imaginary * b.imaginary,
            a.real * b.imaginary + a.imaginary * b.real};
}

inline complex_number conjugate(complex_number a)
{
    return {a.real, -a.imaginary};
}

/* exp(-2 pi i turn / whole), which is exact at quarter turns. */
inline complex_number root_of_unity(i64 turn, i64 whole)
{
    double sine;
    double cosine;
    sincospi(2 * (double)turn / (double)whole, &sine, &cosine);
    return {cosine, -sine};
}

inline bool uses_chirp(const arguments &given)
{
    return given.span.size != given.length;
}

inline complex_number chirp(const arguments &given, i64 place)
{
    return root_of_unity((i64)((u64)place * (u64)place % (u64)(2 * given.length)),
                         2 * given.length);
}

inline complex_number filter_tap(const arguments &given, i64 place)
{
    const i64 distance = at_most(place, given.span.size - place);
    const complex_number scale = {1 / (double)given.span.size, 0};
    return distance < given.length ? times(conjugate(chirp(given, distance)), scale)
                                   : complex_number{0, 0};
}

inline complex_number sample(const arguments &given, i64 row, i64 place)
{
    const fourier_signal &x = given.signals[1];
    if (place >= x.count) {
        return {0, 0};
    }
    i64 offsets[2];
    locate(given.rows, given.views, row, offsets);
    const i64 at = offsets[1] + place * x.step;
    const complex_number read = {
        load<element>(given.views[1], at),
        x.parts > 1 ? given.sign * load<element>(given.views[1], at + x.part_step) : 0};
    return uses_chirp(given) ? times(read, chirp(given, place)) : read;
}

/* One result of a butterfly, by Horner's rule. */
inline complex_number butterfly(const arguments &given, const complex_number *row, i64 index)
{
    const i64 left = given.left.size;
    const i64 outer = divide(index, given.left);
    const i64 place = index - outer * left;
    const i64 bin = divide(outer, given.done);
    const i64 part = outer - bin * given.done.size;
    const complex_number *first = row + part * given.radix * left + place;
    const complex_number root = root_of_unity(bin, given.radix);
    complex_number sum = first[(given.radix - 1) * left];
    for (i64 j = given.radix - 2; j >= 0; j--) {
        sum = times(sum, root);
        sum = {sum.real + first[j * left].real, sum.imaginary + first[j * left].imaginary};
    }
    return times(sum, root_of_unity(bin * place, given.radix * left));
}

inline void store_bin(const arguments &given, i64 row, i64 place, complex_number bin)
{
    const fourier_signal &y = given.signals[0];
    if (place >= y.count) {
        return;
    }
    bin = uses_chirp(given) ? times(conjugate(bin), chirp(given, place)) : bin;
    i64 offsets[2];
    locate(given.rows, given.views, row, offsets);
    const i64 at = offsets[0] + place * y.step;
    store<element>(given.views[0], at, bin.real);
    if (y.parts > 1) {
        store<element>(given.views[0], at + y.part_step, given.sign * bin.imaginary);
    }
}

inline void run(const arguments &given)
{
    const complex_number *filter = given.from + given.rows.count * given.span.size;
    for (i64 index = first_index(); index < given.count; index += index_step()) {
        const i64 row = divide(index, given.span);
        const i64 place = index - row * given.span.size;
        if (given.stage == FOURIER_LOAD) {
            given.to[index] =
                row < given.rows.count ? sample(given, row, place) : filter_tap(given, place);
        } else if (given.stage == FOURIER_PASS) {
            given.to[index] = butterfly(given, given.from + (index - place), place);
        } else if (given.stage == FOURIER_FILTER) {
            given.to[index] = conjugate(times(given.from[index], filter[place]));
        } else {
            store_bin(given, row, place, given.from[index]);
        }
    }
}
