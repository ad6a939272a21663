/* The runtime, as one translation unit: it compiles fastest so, and nothing but the API needs to be global. */
#define _GNU_SOURCE
#define _DARWIN_C_SOURCE

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "internal.h"

/* Each file uses only those above it. */
#include "system.c"
#include "pool.c"
#include "device.c"
#include "weights.c"
#include "model.c"
#include "memory.c"
#include "launch.c"
#include "steps.c"
#include "tensors.c"
#include "context.c"
