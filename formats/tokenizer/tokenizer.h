/* Reads a tokenizer.json. Text becomes ids in five stages, each with a header beside this one:
 *
 *     added tokens -> normalizer -> pre-tokenizer -> model -> post-processor
 *
 * A tokenizer never changes once it is read. Encoders and decoders hold all that does. */
#ifndef FORMATS_TOKENIZER_TOKENIZER_H
#define FORMATS_TOKENIZER_TOKENIZER_H

#include "base/tensor/storage.h"

onr_status tokenizer_open(const storage *file, onr_tokenizer **tokenizer);

/* Takes one more reference, and returns the same tokenizer. */
onr_tokenizer *tokenizer_retain(const onr_tokenizer *tokenizer);

/* As onr_encoder_encode() of one text, in which only some parts may spell special tokens, as in a
 * chat's template around a user's words. `is_plain` has a flag for each byte. */
onr_status encoder_encode_marked(onr_encoder *encoder, onr_string string, const bool *is_plain);

#endif
