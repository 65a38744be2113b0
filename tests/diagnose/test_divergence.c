/* The first diverging node, between two models and against stored values. Faults that appear only
 * under fusion need a faulty kernel, so tests/cli/validate/ has those. */
#include <stdio.h>
#include <string.h>

#include "base/table.h"
#include "tests/api/formulas.h"
#include "tests/hardening/oom_injection.h"

static const onr_tolerance usual = {.relative = 1e-3, .absolute = 1e-7};

/* A chain of Neg nodes, which compute t1, t2 and so on from the input t0 = [1, 2]. The node that
 * computes t`faulty` is a Sin instead, and t`renamed` has another name. Either may be 0. */
static onr_model *chain_model(int length, int faulty, int renamed)
{
    model_builder graph = {0};
    char input[16] = "t0";
    builder_add_input(&graph, input, ONR_TYPE_FLOAT32, "2");
    for (int i = 1; i <= length; i++) {
        char output[sizeof input];
        snprintf(output, sizeof output, "%c%d", i == renamed ? 'u' : 't', i);
        builder_add_node(&graph, i == faulty ? "Sin" : "Neg", input, output);
        memcpy(input, output, sizeof input);
    }
    builder_add_output(&graph, input);
    onr_options *options = NULL;
    REQUIRE_OK(onr_options_create(&options));
    REQUIRE_OK(onr_options_set_threads(options, 1));
    onr_model *model = builder_load_model(&graph, options);
    onr_options_release(options);
    return model;
}

static onr_context *chain(int length, int faulty, int renamed)
{
    onr_model *model = chain_model(length, faulty, renamed);
    onr_tensor *input = tensor_of(ONR_TYPE_FLOAT32, "2", DOUBLES(1, 2));
    onr_context *context = NULL;
    REQUIRE_OK(onr_context_create(model, &context));
    REQUIRE_OK(onr_context_set_input(context, "t0", input));
    onr_tensor_release(input);
    onr_model_release(model);
    return context;
}

/* What a chain with no fault computes. */
static onr_status read_correct(void *argument, const char *name, onr_tensor **tensor)
{
    static const float values[2][2] = {{1, 2}, {-1, -2}};
    (void)argument;
    const int is_odd = (name[strlen(name) - 1] - '0') % 2;
    return onr_tensor_borrow(ONR_TYPE_FLOAT32, 1, (int64_t[]){2}, values[is_odd], tensor);
}

static onr_status read_nothing(void *status, const char *name, onr_tensor **tensor)
{
    (void)name;
    (void)tensor;
    return *(const onr_status *)status;
}

/* Releases the report. */
static void check_found(onr_divergence *found, const char *tensor, const char *operator_name,
                        size_t unchecked_count)
{
    REQUIRE(found != NULL);
    CHECK_STRING(found->tensor, tensor);
    CHECK_STRING(found->node->operator_name, operator_name);
    CHECK_EQUAL(found->unchecked_count, unchecked_count);
    CHECK(!found->is_fused);
    onr_divergence_release(found);
}

TEST(divergence, the_first_wrong_node_is_found_past_the_first_group_of_tensors)
{
    onr_context *context = chain(140, 135, 0);
    onr_context *reference = chain(140, 0, 0);
    const char *const wrong_outputs[] = {NULL, "t140", "t135"};
    for (size_t i = 0; i < COUNT_OF(wrong_outputs); i++) {
        onr_divergence *found = NULL;
        REQUIRE_OK(
            onr_context_find_divergence(context, reference, wrong_outputs[i], &usual, &found));
        REQUIRE(found != NULL);
        CHECK_CONTAINS(found->mismatch, "2 of 2 elements differ; worst at [1]");
        check_found(found, "t135", "Sin", 0);
        CHECK_STRING(onr_context_output_name(context, 0), "t140");
        CHECK_STRING(onr_context_output_name(reference, 0), "t140");
    }
    onr_context_release(context);
    onr_context_release(reference);
}

TEST(divergence, models_that_agree_have_none)
{
    onr_context *context = chain(4, 0, 0);
    onr_context *reference = chain(4, 0, 2);
    const char *const names[] = {"t0", "t2", "t3"};
    onr_divergence *found = NULL;
    CHECK_OK(onr_context_find_divergence(context, reference, NULL, &usual, &found));
    CHECK(!found);
    CHECK_OK(onr_context_find_divergence_from_stored(context, names, COUNT_OF(names), read_correct,
                                                     NULL, NULL, &usual, &found));
    CHECK(!found);
    onr_context_release(context);
    onr_context_release(reference);
}

TEST(divergence, a_tensor_that_the_reference_lacks_is_skipped_and_counted)
{
    onr_context *context = chain(5, 3, 0);
    onr_context *reference = chain(5, 0, 3);
    onr_divergence *found = NULL;
    REQUIRE_OK(onr_context_find_divergence(context, reference, NULL, &usual, &found));
    check_found(found, "t4", "Neg", 1);
    onr_context_release(context);
    onr_context_release(reference);
}

TEST(divergence, stored_values_narrow_it_as_far_as_they_reach)
{
    onr_context *context = chain(6, 3, 0);
    const char *const names[] = {"t1", "t5", "t2", "t3"};
    onr_divergence *found = NULL;
    REQUIRE_OK(onr_context_find_divergence_from_stored(context, names, 4, read_correct, NULL, NULL,
                                                       &usual, &found));
    check_found(found, "t3", "Sin", 0);
    REQUIRE_OK(onr_context_find_divergence_from_stored(context, names, 2, read_correct, NULL, NULL,
                                                       &usual, &found));
    check_found(found, "t5", "Neg", 3);
    REQUIRE_OK(onr_context_find_divergence_from_stored(context, names, 1, read_correct, NULL,
                                                       onr_context_output_name(context, 0), &usual,
                                                       &found));
    REQUIRE(found != NULL);
    CHECK_STRING(found->mismatch, "");
    check_found(found, "t6", "Neg", 4);
    onr_context_release(context);
}

TEST(divergence, a_reader_that_gives_nothing_ends_the_search)
{
    onr_context *context = chain(2, 0, 0);
    const char *name = "t1";
    onr_status given[] = {ONR_ERROR_FILE, ONR_OK};
    const onr_status returned[] = {ONR_ERROR_FILE, ONR_ERROR_ARGUMENT};
    for (size_t i = 0; i < COUNT_OF(given); i++) {
        onr_divergence *found = NULL;
        CHECK_EQUAL(onr_context_find_divergence_from_stored(context, &name, 1, read_nothing,
                                                            &given[i], NULL, &usual, &found),
                    returned[i]);
        CHECK_CONTAINS(onr_last_error(), "no value for \"t1\"");
        CHECK_STRING(onr_context_output_name(context, 0), "t2");
    }
    onr_context_release(context);
}

TEST(divergence, a_search_that_could_compare_nothing_is_refused)
{
    onr_context *context = chain(3, 0, 0);
    onr_context *other = chain(3, 0, 3);
    const char *absent = "t9";
    onr_divergence *found = NULL;
    CHECK_FAILS(onr_context_find_divergence(context, NULL, NULL, &usual, &found), "NULL");
    CHECK_FAILS(onr_context_find_divergence(context, context, NULL, &usual, &found), "its own");
    CHECK_FAILS(onr_context_find_divergence(context, other, NULL, &usual, &found), "has none");
    CHECK_FAILS(onr_context_find_divergence(context, other, absent, &usual, &found), "\"t9\"");
    CHECK_FAILS(onr_context_find_divergence_from_stored(context, &absent, 1, read_correct, NULL,
                                                        NULL, &usual, &found),
                "no tensor \"t9\"");
    CHECK(!found);
    onr_context_release(context);
    onr_context_release(other);
}

static uint64_t hash_and_release(uint64_t hash, onr_divergence *found)
{
    REQUIRE(found != NULL);
    hash = hash_bytes(hash, found->tensor, strlen(found->tensor));
    hash = hash_bytes(hash, found->mismatch, strlen(found->mismatch));
    onr_divergence_release(found);
    return hash;
}

/* Their plans are compiled in the first pass, which refuses nothing. */
static onr_context *kept_contexts[2];

static uint64_t search_both_ways(const char *argument)
{
    (void)argument;
    onr_context *context = kept_contexts[0];
    const char *const names[] = {"t1", "t2"};
    onr_divergence *found = NULL;
    RETRY_ON_OOM(onr_context_find_divergence(context, kept_contexts[1], NULL, &usual, &found));
    const uint64_t hash = hash_and_release(0, found);
    RETRY_ON_OOM(onr_context_find_divergence_from_stored(context, names, COUNT_OF(names),
                                                         read_correct, NULL, "t4", &usual, &found));
    return hash_and_release(hash, found);
}

TEST(divergence, any_allocation_may_fail)
{
    kept_contexts[0] = chain(4, 3, 0);
    kept_contexts[1] = chain(4, 0, 0);
    const char *fault = fail_each_allocation(search_both_ways, NULL);
    CHECK_THAT(!fault, "%s", fault);
    onr_context_release(kept_contexts[0]);
    onr_context_release(kept_contexts[1]);
}
