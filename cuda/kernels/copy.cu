/* A copy from view 1 to view 0, which converts if their types differ. */

inline void evaluate(const arguments &, const place &at)
{
    const auto source = at.read<view_type<1>>(1);
    pack<view_type<0>, PACK> target;
#pragma unroll
    for (int i = 0; i < PACK; i++) {
        target.at[i] = conversion<view_type<0>, view_type<1>>::of(source.at[i]);
    }
    at.write(0, target);
}
