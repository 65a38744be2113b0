#include "cli/output/colour.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/scratch.h"

bool is_terminal(FILE *stream)
{
    const char *kind = getenv("TERM");
    return isatty(fileno(stream)) && !(kind && strcmp(kind, "dumb") == 0);
}

const char *painted(FILE *stream, colour chosen, const char *text)
{
    const char *veto = getenv("NO_COLOR");
    return is_terminal(stream) && !(veto && veto[0])
               ? text_format("\033[%dm%s\033[0m", (int)chosen, text)
               : text;
}
