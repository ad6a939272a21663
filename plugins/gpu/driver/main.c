/* The GPU backend's driver. Its files are joined into one, each in place of the line that includes it. */
#include <dlfcn.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "driver.h"

#include "blob.h"
#include "nvidia.h"

#include "device.c"
#include "queue.c"
#include "kernel.c"

const modelc_driver MODELC_DRIVER = {
    .version = MODELC_DRIVER_VERSION,
    .open = open_gpu,
    .close = close_gpu,
    .load = load,
    .unload = unload,
    .allocate = allocate,
    .release = release,
    .create_queue = create_queue,
    .destroy_queue = destroy_queue,
    .copy = copy,
    .launch = launch,
    .synchronise = synchronise,
    .begin_recording = begin_recording,
    .end_recording = end_recording,
    .replay = replay,
    .discard = discard,
};
