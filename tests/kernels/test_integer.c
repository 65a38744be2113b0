#include "tests/kernels/scene.h"
