/* Shows what a generator makes: as it comes, or afterwards as JSON. */
#ifndef CLI_OUTPUT_CONTINUATION_H
#define CLI_OUTPUT_CONTINUATION_H

#include "cli/output/report.h"

/* It prints the sequences in order, each ending in a newline. One is streamed while the later ones
 * wait. Set the first two fields, and zero the rest. */
typedef struct continuation_printer {
    const onr_generator *generator;
    bool prints_ids;
    size_t index;   /* Of the sequence that is being printed. */
    size_t printed; /* Of its bytes, or its ids. */
} continuation_printer;

/* After each step. */
void continuation_print_news(continuation_printer *printer);

/* Ends an unfinished line. */
void continuation_break_off(const continuation_printer *printer);

/* Tells the user if a sequence has reached the context limit. */
void continuation_note_limit(const onr_generator *generator);
void continuation_note_rates(const onr_generator *generator);

/* The rates, with the fields of a lone sequence, or else a list of "sequences". */
json_t *continuation_report(const onr_generator *generator, bool is_chat);

#endif
