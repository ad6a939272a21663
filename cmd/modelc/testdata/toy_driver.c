/* The driver of the backend in toy_test.go. */
#include <stdlib.h>
#include <string.h>

#include "driver.h"

static int open_device(int ordinal, void **device, char *message) { *device = &"toy"; return MODELC_DRIVER_OK; }
static int create_queue(void *device, void *stream, void **queue, char *message) { *queue = device; return MODELC_DRIVER_OK; }
static int synchronise(void *queue, char *message) { return MODELC_DRIVER_OK; }
static void forget(void *handle) {}
static void unload(void *device, void *kernel) {}
static void release(void *device, void *address) { free(address); }

static int load(void *device, const void *code, size_t bytes, void **kernel, char *message) {
  *kernel = (void *)code;
  return MODELC_DRIVER_OK;
}

static int allocate(void *device, size_t bytes, void **address, char *message) {
  *address = malloc(bytes);
  return MODELC_DRIVER_OK;
}

static int copy(void *queue, void *to, const void *from, size_t bytes, modelc_direction direction, char *message) {
  memcpy(to, from, bytes);
  return MODELC_DRIVER_OK;
}

static int launch(void *queue, void *kernel, const modelc_launch *launch, char *message) {
  const float *in = launch->operands[0];
  float *out = launch->operands[1];
  for (int i = 0; i < atoi(kernel); i++) out[i] = -in[i];
  return MODELC_DRIVER_OK;
}

const modelc_driver MODELC_DRIVER = {
    MODELC_DRIVER_VERSION, open_device, forget, load, unload, allocate, release, create_queue, forget, copy, launch, synchronise,
};
