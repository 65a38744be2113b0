/* The commands, each in the file of its name. One that returns EXIT_REFUSED has recorded why. */
#ifndef CLI_COMMANDS_COMMANDS_H
#define CLI_COMMANDS_COMMANDS_H

#include "cli/messages.h"
#include "cli/settings.h"

/* Flags come in groups, and a command accepts whole groups. */
typedef enum flag_group {
    FLAGS_RUN = 1 << 0,
    FLAGS_VALIDATE = 1 << 1,
    FLAGS_BENCH = 1 << 2,
    FLAGS_INSPECT = 1 << 3,
    FLAGS_TENSORS = 1 << 4,
    FLAGS_IMAGES = 1 << 5,
    FLAGS_COMMON = 1 << 6,
    FLAGS_GRADCHECK = 1 << 7,
    FLAGS_AUDIO = 1 << 8,
    FLAGS_MODEL = 1 << 9,
    FLAGS_TRAIN = 1 << 10,
    FLAGS_TRAINING_DATA = 1 << 11,
    FLAGS_LOSS = 1 << 12,
    FLAGS_OPTIMIZER = 1 << 13,
    FLAGS_ADAPTING = 1 << 14,
    FLAGS_KEEPING = 1 << 15,
    FLAGS_MERGE = 1 << 16,
    FLAGS_GENERATE = 1 << 17,
    FLAGS_SAMPLING = 1 << 18,
    FLAGS_EMBED = 1 << 19,
    FLAGS_TOKENIZE = 1 << 20,
    FLAGS_TEXT = 1 << 21
} flag_group;

typedef struct command {
    const char *name;
    const char *operands;
    size_t fewest_operands;
    size_t most_operands;
    const char *operand_advice; /* For one too many, if it is not to use -i. */
    unsigned flag_groups;
    const char *summary;
    const char *details;  /* Lines, wrapped. */
    const char *examples; /* Lines, indented. */
    bool forks; /* Then it is given no options, since an open GPU does not survive a fork. */
    exit_status (*perform)(const settings *asked, onr_options *options);
} command;

extern const command run_command;
extern const command generate_command;
extern const command embed_command;
extern const command tokenize_command;
extern const command validate_command;
extern const command bench_command;
extern const command inspect_command;
extern const command gradcheck_command;
extern const command train_command;
extern const command merge_command;
extern const command ops_command;

#endif
