/* Keeps a command from writing over a file that it reads, or two of its outputs over each other,
 * whatever links and spellings lead to them. Only `train -o` may replace its model. */
#ifndef CLI_FILE_GUARD_H
#define CLI_FILE_GUARD_H

#include "cli/commands/commands.h"

/* Checks the files that the flags and operands name or imply, and remembers the outputs for the
 * functions below. Reserves standard output if that is one. `asked` must outlive the command. */
bool guard_command(const command *chosen, const settings *asked);

/* For outputs of `flag` whose names depend on the model. */
bool guard_more_outputs(const char *flag, const text_list *paths);

/* For a file that the command line does not name. `what` is as in "a stored case". */
bool guard_input(const char *path, const char *what);

/* Whether an output has been found to be an input too, after which the command must write nothing.
 */
bool guard_has_refused(void);

/* Whether any output exists already. If none does, there is no need to look for inputs. */
bool guard_is_needed(void);

#endif
