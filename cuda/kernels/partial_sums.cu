/* Gives a reduction the partial sums in view 1, which a tiled product has left. */

typedef float result_element;

inline pack<float, PACK> evaluate(const arguments &, const place &at)
{
    return at.read<float>(1);
}
