/* as_strided and as_strided_scatter, with geometry that arrives as data. */
#include "tests/api/formulas.h"

typedef struct strided {
    onr_graph *owner;
    const onr_lazy *x; /* 10, 11, ... 15, as [2, 3]. */
    const onr_lazy *source;
    const onr_lazy *sizes;
    const onr_lazy *strides;
    const onr_lazy *offset;
    const onr_lazy *view;
    const onr_lazy *scattered;
} strided;

/* `numbers` has two sizes, two strides and the offset. */
static void set_geometry(const strided *s, const double numbers[5])
{
    formula_assign(s->sizes, ONR_TYPE_INT64, "2", numbers);
    formula_assign(s->strides, ONR_TYPE_INT64, "2", numbers + 2);
    formula_assign(s->offset, ONR_TYPE_INT64, "", numbers + 4);
}

static strided open_strided(const double numbers[5])
{
    onr_graph *g = formula_graph();
    strided s = {.owner = g};
    s.x = formula_variable(g, "x", ONR_TYPE_FLOAT32, "2 3", DOUBLES(10, 11, 12, 13, 14, 15));
    s.source = formula_variable(g, "source", ONR_TYPE_FLOAT32, "2 2", DOUBLES(1, 2, 3, 4));
    s.sizes = onr_lazy_variable(g, "sizes", NULL);
    s.strides = onr_lazy_variable(g, "strides", NULL);
    s.offset = onr_lazy_variable(g, "offset", NULL);
    s.view = onr_lazy_as_strided(s.x, s.sizes, s.strides, s.offset);
    s.scattered = onr_lazy_as_strided_scatter(s.x, s.source, s.sizes, s.strides, s.offset);
    set_geometry(&s, numbers);
    return s;
}

TEST(strides, new_sizes_strides_and_offsets_compile_nothing)
{
    strided s = open_strided(DOUBLES(3, 2, 1, 3, 0));
    CHECK_VALUES(s.view, 10, 13, 11, 14, 12, 15);
    set_geometry(&s, DOUBLES(2, 2, 3, 1, 1));
    CHECK_VALUES(s.scattered, 10, 1, 2, 13, 3, 4);
    uint64_t compiles = onr_graph_counter(s.owner, ONR_COUNTER_COMPILES);
    CHECK_VALUES(s.view, 11, 12, 14, 15);
    set_geometry(&s, DOUBLES(2, 3, 0, -2, 5));
    CHECK_VALUES(s.view, 15, 13, 11, 15, 13, 11);
    set_geometry(&s, DOUBLES(2, 2, -1, 2, 1));
    CHECK_VALUES(s.scattered, 3, 1, 4, 2, 14, 15);
    CHECK_EQUAL(onr_graph_counter(s.owner, ONR_COUNTER_COMPILES), compiles);
    onr_graph_release(s.owner);
}

TEST(strides, geometry_may_be_computed_from_shapes)
{
    strided s = open_strided(DOUBLES(2, 3, 1, 2, 0));
    const onr_lazy *sizes = APPLY(s.owner, "Shape", NULL, s.x);
    const onr_lazy *view = onr_lazy_as_strided(s.x, sizes, s.strides, s.offset);
    CHECK_VALUES(view, 10, 12, 14, 11, 13, 15);
    formula_assign(s.x, ONR_TYPE_FLOAT32, "2 2", DOUBLES(1, 2, 3, 4));
    CHECK_VALUES(view, 1, 3, 2, 4);
    onr_graph_release(s.owner);
}

TEST(strides, reaching_outside_is_refused_even_after_a_plan_is_cached)
{
    const double outside[][5] = {{2, 2, 3, 1, 2},      {2, 2, 3, 1, -1},
                                 {2, 2, -1, 1, 0},     {2, 2, 0x1p62, 0x1p62, 0},
                                 {2, 2, 1, 1, 0x1p62}, {2, 2, -0x1p63, -0x1p63, 0}};
    strided s = open_strided(DOUBLES(2, 2, 3, 1, 1));
    CHECK_OK(formula_run(s.view));
    CHECK_OK(formula_run(s.scattered));
    for (size_t i = 0; i < COUNT_OF(outside); i++) {
        set_geometry(&s, outside[i]);
        CHECK_FAILS(formula_run(s.view), "(AsStrided)");
        CHECK_FAILS(formula_run(s.scattered), "(AsStridedScatter)");
    }
    set_geometry(&s, outside[0]);
    CHECK_FAILS(formula_run(s.view), "from element 2 to 6, outside a tensor of 6 elements");
    set_geometry(&s, DOUBLES(0, 2, 100, 100, 100));
    CHECK_OK(formula_run(s.view));
    onr_graph_release(s.owner);
}

TEST(strides, geometry_of_the_wrong_form_is_refused)
{
    strided s = open_strided(DOUBLES(-1, 2, 1, 1, 3));
    CHECK_FAILS(formula_run(s.view), "negative size");
    set_geometry(&s, DOUBLES(3, 2, 1, 1, 0));
    CHECK_FAILS(formula_run(s.scattered), "the source has the shape");
    formula_assign(s.strides, ONR_TYPE_INT64, "1", DOUBLES(1));
    CHECK_FAILS(formula_run(s.view), "2 sizes but 1 strides");
    formula_assign(s.offset, ONR_TYPE_FLOAT32, "", NULL);
    CHECK_FAILS(formula_run(s.view), "the offset must be an int64 scalar");
    onr_graph_release(s.owner);
}

TEST(strides, gradients_add_up_where_a_view_overlaps)
{
    strided s = open_strided(DOUBLES(2, 2, 1, 1, 1));
    CHECK_VALUES(formula_gradient(s.view, s.source, s.x), 0, 1, 5, 4, 0, 0);
    CHECK_VALUES(onr_lazy_jvp(s.view, &s.x, &s.x, 1), 11, 12, 12, 13);
    onr_graph_release(s.owner);
}

TEST(strides, only_the_last_of_overlapping_writes_has_a_derivative)
{
    strided s = open_strided(DOUBLES(2, 2, 1, 1, 1));
    CHECK_VALUES(s.scattered, 10, 1, 3, 4, 14, 15);
    CHECK_VALUES(formula_gradient(s.scattered, s.x, s.source), 11, 0, 12, 13);
    CHECK_VALUES(formula_gradient(s.scattered, NULL, s.x), 1, 0, 0, 0, 1, 1);
    const onr_gradient_report *report = NULL;
    REQUIRE_OK(
        onr_lazy_check_gradients(s.scattered, LAZIES(s.x, s.source), 2, ONR_CHECK_FULL, &report));
    CHECK(report->passed && report->resolved > 0);
    onr_graph_release(s.owner);
}
