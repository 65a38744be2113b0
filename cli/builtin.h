/* The model that is built into the program. The build writes its bytes out as C. */
#ifndef CLI_BUILTIN_H
#define CLI_BUILTIN_H

#include <stddef.h>

extern const unsigned char builtin_fashion_mnist[];
extern const size_t builtin_fashion_mnist_size;

#endif
