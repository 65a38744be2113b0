/* What an input is for, going by the names that exporters give to inputs and axes. */
#ifndef ENGINE_ROLES_H
#define ENGINE_ROLES_H

#include "onnx/load/model.h"

/* Whether the name contains, in either case, one of `words`: lower-case, with spaces between. */
bool mentions(const char *name, const char *words);

/* The declaration of an input's tensor, or of those inside a sequence. */
const onr_port *tensor_within_port(const onr_port *input);

bool is_mask(const onr_port *input);
bool is_positions(const onr_port *input);
bool is_token_types(const onr_port *input);

/* Whether it is a length, or one for each row. */
bool is_lengths(const onr_port *input);

/* For such an input: the value that its name asks for, when `past` of `total` tokens are in the KV
 * cache; or -1. */
int64_t named_length(const onr_port *input, int64_t past, int64_t total);

/* A KV cache. Its own is that of self-attention, which grows. */
bool is_cache(const onr_port *input);
bool is_own_cache(const onr_port *input);

/* A merged decoder's switch between its graphs with and without a past. */
bool is_cache_switch(const onr_port *input);

/* The dynamic axis of a cache whose name says that it is the length, or -1. */
int named_past_axis(const onr_port *cache);

/* The likeliest input to take [batch, length] tokens or their embeddings, or NULL. A model with an
 * encoder and a decoder has one for each. */
const onr_port *find_token_input(const onnx_summary *summary, bool prefers_decoder);

bool uses_operator(const onnx_summary *summary, const char *name);

/* The version of the default domain, or 0. */
int64_t standard_opset(const onnx_summary *summary);

#endif
