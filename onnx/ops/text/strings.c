/* Operators on strings. Those that split it are in tokens.c. */
#include "base/tensor/string_tensor.h"
#include "onnx/ops/key_search.h"
#include "onnx/ops/microsoft/microsoft.h"
#include "onnx/ops/text/regex.h"
#include "onnx/ops/text/tokens.h"
#include "onnx/ops/text/utf8.h"

/* The results lie as in a tensor's own text, which can then take them in one copy. */
static onr_status join_pairs(const host_call *job)
{
    const onr_string *firsts = tensor_strings(&job->operands[0]);
    const onr_string *seconds = tensor_strings(&job->operands[1]);
    onr_string *results = job->result->data;
    size_t bytes = 0;
    for (int64_t i = 0; i < job->result->count && bytes <= (size_t)MAX_ELEMENTS; i++) {
        bytes += firsts[i].size + seconds[i].size + 1;
    }
    char *joined = host_allocate(job, bytes, 1);
    if (!joined) {
        return fail_memory();
    }
    for (int64_t i = 0; i < job->result->count; i++) {
        const onr_string first = firsts[i];
        const onr_string second = seconds[i];
        if (first.size == 0 || second.size == 0) {
            results[i] = first.size > 0 ? first : second;
            continue;
        }
        memcpy(joined, first.bytes, first.size);
        memcpy(joined + first.size, second.bytes, second.size);
        results[i] = (onr_string){joined, first.size + second.size};
        joined += results[i].size;
        *joined++ = '\0';
    }
    return ONR_OK;
}

static value string_concat(const call *c)
{
    static const host_function joiner = {.name = "join_strings", .run = join_pairs};
    require_strings(input(c, 0), "the first input");
    require_strings(input(c, 1), "the second input");
    shape s = shapes_broadcast(c->graph, &input(c, 0)->shape, &input(c, 1)->shape);
    value first = ir_broadcast(input(c, 0), &s);
    value second = ir_broadcast(input(c, 1), &s);
    return ir_host_call(
        c->graph, &(host_request){&joiner, ONR_TYPE_STRING, &s, HOST_OPERANDS(first, second)});
}

static onr_status compile_pattern(const host_call *job, void **prepared)
{
    regex *compiled = NULL;
    onr_status status = regex_compile(tensor_strings(&job->operands[1])[0], &compiled);
    *prepared = compiled;
    return status;
}

static onr_status match_each(const host_call *job)
{
    bool *results = job->result->data;
    onr_status status = ONR_OK;
    for (int64_t i = 0; status == ONR_OK && i < job->result->count; i++) {
        status = regex_matches_whole(job->prepared, tensor_strings(job->operands)[i], &results[i]);
    }
    return status;
}

static value regex_full_match(const call *c)
{
    static const host_function matcher = {"full_match", match_each, compile_pattern, regex_free};
    value x = input(c, 0);
    require_strings(x, "the input");
    value pattern = string_attribute(c, "pattern", "");
    return ir_host_call(
        c->graph, &(host_request){&matcher, ONR_TYPE_BOOL, &x->shape, HOST_OPERANDS(x, pattern)});
}

/* If no word is left, the result is one empty string. */
static value without_stop_words(const call *c, value words, value stop_words)
{
    bool ignores_case = !flag_attribute(c, "is_case_sensitive", false);
    value positions = find_keys(ignores_case ? utf8_change_case(words, false) : words,
                                ignores_case ? utf8_change_case(stop_words, false) : stop_words);
    value is_kept = ir_binary(OP_EQUAL, positions, ir_size(c->graph, stop_words->shape.sizes[0]));
    value kept = standard(c, "Compress", words, is_kept);
    const value padded[] = {kept, ir_raise_rank(string_constant(c->graph, ""), 1)};
    dim count = dim_maximum(kept->shape.sizes[0], constant_size(c, 1));
    return ir_slice(ir_concat(2, padded, 0), 0, constant_size(c, 0), count, 1);
}

/* Case follows Unicode's own rules, whatever the locale. */
static value string_normalizer(const call *c)
{
    enum {
        KEEP_CASE,
        LOWER,
        UPPER
    };
    value x = input(c, 0);
    if (!require_strings(x, "the input") || !require_rank(x, "the input", 1, 2)) {
        return &c->graph->invalid;
    }
    if (x->shape.rank == 2 && !dim_is(x->shape.sizes[0], 1)) {
        return graph_fail(c->graph, "the input must be a vector or one row, but is %s",
                          shape_text(&x->shape).characters);
    }
    value words = reshaped(x, x->shape.sizes[x->shape.rank - 1]);
    value stop_words = list_attribute(c, "stopwords", ONR_TYPE_STRING);
    if (list_length(stop_words) > 0) {
        words = without_stop_words(c, words, stop_words);
    }
    int action = choice_attribute(c, "case_change_action", CHOICES("NONE", "LOWER", "UPPER"));
    if (action != KEEP_CASE) {
        words = utf8_change_case(words, action == UPPER);
    }
    return ir_raise_rank(words, x->shape.rank);
}

const operator_row string_operators[] = {
    {OPERATOR("RegexFullMatch", 20, ANY_TYPE, 1, 1, regex_full_match), NO_DERIVATIVE,
     ATTRIBUTES(STRING("pattern"))},
    {OPERATOR("StringConcat", 20, ANY_TYPE, 2, 2, string_concat), NO_DERIVATIVE},
    {OPERATOR("StringNormalizer", 10, ANY_TYPE, 1, 1, string_normalizer), NO_DERIVATIVE,
     ATTRIBUTES(STRING("case_change_action"), INT("is_case_sensitive"), STRING("locale"),
                STRINGS("stopwords"))},
    {OPERATOR("StringSplit", 20, ANY_TYPE, 1, 1, string_split), NO_DERIVATIVE, .extra_outputs = 1,
     ATTRIBUTES(STRING("delimiter"), INT("maxsplit"))},
    {MICROSOFT("Tokenizer", ANY_TYPE, 1, 1, tokenizer), NO_DERIVATIVE,
     ATTRIBUTES(INT("mark", REQUIRED), INT("mincharnum", REQUIRED), STRING("pad_value", REQUIRED),
                STRINGS("separators"), STRING("tokenexp"))},
    {0},
};
