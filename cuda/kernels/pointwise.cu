/* A fused group of pointwise operators, or a copy. Declared before this: VIEWS, result_element, the
 * struct `inputs`, fetch() and compute(). The result may be one of the inputs. */

struct arguments {
    loops over;
    strided views[VIEWS];
};

inline void run(const arguments &given)
{
    const i64 count = given.over.count;
    for (i64 first = (i64)blockIdx.x * THREADS * POINTWISE_ELEMENTS + threadIdx.x; first < count;
         first += index_step() * POINTWISE_ELEMENTS) {
        /* Every load is started before any is awaited. */
        inputs fetched[POINTWISE_ELEMENTS];
        i64 targets[POINTWISE_ELEMENTS];
#pragma unroll
        for (int i = 0; i < POINTWISE_ELEMENTS; i++) {
            const i64 index = first + i * THREADS;
            i64 offsets[VIEWS];
            locate(given.over, given.views, index < count ? index : first, offsets);
            fetched[i] = fetch(given.views, offsets);
            targets[i] = offsets[0];
        }
#pragma unroll
        for (int i = 0; i < POINTWISE_ELEMENTS; i++) {
            if (first + i * THREADS < count) {
                ((result_element *)given.views[0].data)[targets[i]] = compute(fetched[i]);
            }
        }
    }
}
