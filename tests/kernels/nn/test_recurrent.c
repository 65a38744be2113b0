/* The RNN, GRU and LSTM kernel. */
#include "graph/composites/recurrent.h"
#include "tests/kernels/fixture.h"

typedef struct layer_case {
    int64_t directions;
    int64_t steps;
    int64_t batch;
    int64_t hidden;
    bool is_reversed;
    bool has_lengths;
    bool has_constant_weights;
} layer_case;

/* Every length from none to all the steps. */
static value lengths_for(fixture *f, const layer_case *c)
{
    onr_tensor *lengths = NULL;
    REQUIRE_OK(onr_tensor_create(ONR_TYPE_INT64, 1, &c->batch, &lengths));
    for (int64_t i = 0; i < c->batch; i++) {
        ((int64_t *)lengths->data)[i] = (c->steps + i) % (c->steps + 1);
    }
    value constant = ir_constant(f->graph, lengths);
    onr_tensor_release(lengths);
    return constant;
}

static void check_form(recurrent_layer layer, bool has_peepholes, const layer_case *c)
{
    const cell_kind kind = layer.kind;
    const cell_traits *facts = &cell_kinds[kind];
    const int64_t columns = facts->gate_count * c->hidden;
    /* A device runs the decomposition. */
    fixture f = {.absolute = 2e-5, .expected_kernel = fixture_device ? NULL : "recurrent"};
    fixture_open(&f, "%d gates, %d directions, %d steps, batch %d, hidden %d", facts->gate_count,
                 (int)c->directions, (int)c->steps, (int)c->batch, (int)c->hidden);
    layer.is_reversed = c->is_reversed;
    layer.peepholes = has_peepholes ? fixture_input(&f, SIZES(c->directions, 3 * c->hidden)) : NULL;
    value *operands = layer.operands;
    const sizes matrices = SIZES(c->directions, c->hidden, columns);
    operands[RECURRENT_PROJECTIONS] =
        fixture_input(&f, SIZES(c->directions, c->steps, c->batch, columns));
    /* Large weights would magnify each step's rounding in the next. */
    operands[RECURRENT_WEIGHTS] = c->has_constant_weights
                                      ? fixture_weight(&f, matrices)
                                      : ir_times(fixture_input(&f, matrices), 0.125);
    operands[RECURRENT_INITIAL] =
        fixture_input(&f, SIZES(facts->state_count, c->directions, c->batch, c->hidden));
    operands[RECURRENT_BIAS] = fixture_input(&f, SIZES(c->directions, c->hidden));
    operands[RECURRENT_LENGTHS] = c->has_lengths ? lengths_for(&f, c) : NULL;
    fixture_check(&f, ir_recurrent(&layer));
}

static void check_layer(cell_kind kind, const layer_case *c)
{
    check_form((recurrent_layer){.kind = kind}, false, c);
}

TEST(recurrent, each_cell_on_either_side_of_a_vector_a_panel_and_a_block_of_rows)
{
    static const layer_case cases[] = {
        {1, 1, 1, 1, .has_constant_weights = true},
        {2, 3, 2, 3, .has_lengths = true, .has_constant_weights = true},
        {1, 4, 7, 8, .is_reversed = true},
        {2, 2, 13, 17, .has_constant_weights = true},
        {1, 3, 5, 33, .is_reversed = true, .has_lengths = true},
        {2, 2, 115, 5, .has_lengths = true},
        {2, 0, 3, 4, .has_lengths = false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        for (cell_kind kind = CELL_RNN; kind <= CELL_LSTM; kind++) {
            check_layer(kind, &cases[i]);
        }
    }
}

TEST(recurrent, threads_share_the_columns_of_one_wide_sequence)
{
    check_layer(CELL_LSTM, &(layer_case){1, 2, 1, .hidden = 197});
    check_layer(CELL_GRU, &(layer_case){2, 2, 2, .hidden = 229});
}

TEST(recurrent, resets_first_peepholes_clips_coupled_gates_and_other_activations)
{
    static const activation chosen[MOST_DIRECTIONS][MOST_ACTIVATIONS] = {
        {{OP_HARD_SIGMOID, .scalars = {0.25, 0.5}}, {.op = OP_RELU}, {.op = OP_SIGMOID}},
        {{.op = OP_RELU}, {.op = OP_TANH}, {OP_HARD_SIGMOID, .scalars = {0.5, 0.25}}}};
    static const recurrent_layer forms[] = {
        {CELL_GRU, .resets_first = true},
        {CELL_GRU, .resets_first = true, .activations = chosen, .clip = 0.5},
        {CELL_GRU, .clip = 0.75},
        {CELL_RNN, .activations = chosen},
        {CELL_LSTM, .couples_gates = true},
        {CELL_LSTM, .activations = chosen, .clip = 0.5}};
    static const layer_case cases[] = {{2, 3, 7, 5, .has_lengths = true},
                                       {1, 2, 2, 32, .is_reversed = true},
                                       {1, 2, 1, .hidden = 181}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        for (size_t form = 0; form < COUNT_OF(forms); form++) {
            check_form(forms[form], forms[form].kind == CELL_LSTM && i != 1, &cases[i]);
        }
    }
}

/* In one step, since a later state could lie on either side of a tie. */
TEST(recurrent, a_state_is_rounded_by_the_range_of_all_its_sequences)
{
    static const layer_case cases[] = {{1, 1, 1, .hidden = 3},
                                       {2, 1, 5, 33, .has_lengths = true},
                                       {1, 1, 101, 17, .has_constant_weights = true}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        check_form((recurrent_layer){CELL_LSTM, .rounds_state = true}, i == 1, &cases[i]);
    }
}
