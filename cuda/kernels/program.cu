/* The start of every generated program. Declared before this: VIEWS and PACK, and the element type
 * of each view as view_type<N>.
 *
 * A fused group's text follows. It defines finish(), which takes a place and the anchor's values
 * there, applies the members, stores the results if they are wanted, and returns them. */

struct arguments : program_header {
    strided views[VIEWS];
};

typedef cursor<VIEWS, PACK> place;

inline place origin_of(const arguments &given)
{
    return place(given.over, given.views);
}

inline i64 first_task(const arguments &given)
{
    return blockIdx.x - given.first_block;
}
