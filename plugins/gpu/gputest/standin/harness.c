/* Runs one compiled partition through the backend's driver, with each operand in a block of its own. Standard input
   holds counts and then the data, and the results go to standard output. The exit status is the driver's. */
#include <stdio.h>
#include <stdlib.h>

#include "driver.h"

extern const modelc_driver MODELC_DRIVER;

static char message[MODELC_DRIVER_MESSAGE];

#define DRIVE(function, ...)                                  \
  do {                                                        \
    int status = MODELC_DRIVER.function(__VA_ARGS__, message); \
    if (status) fputs(message, stderr), _Exit(status);        \
  } while (0)

static void *input(size_t bytes) {
  void *data = aligned_alloc(64, bytes / 64 * 64 + 64);
  if (fread(data, 1, bytes, stdin) != bytes) abort();
  return data;
}

int main(void) {
  struct {
    int64_t code, sizes, params, operands, scratch;
  } *count = input(sizeof *count);
  const int64_t *sizes = input(8 * count->sizes), *bytes = input(8 * count->operands);
  void *device, *kernel, *queue, *scratch = NULL, **operands = calloc(count->operands, 8), **results = calloc(count->operands, 8);
  DRIVE(open, 0, &device);
  DRIVE(load, device, input(count->code), count->code, &kernel);
  DRIVE(create_queue, device, NULL, &queue);
  if (count->scratch) DRIVE(allocate, device, count->scratch, &scratch);
  for (int64_t i = 0; i < count->operands; i++) {
    if (bytes[i]) DRIVE(allocate, device, bytes[i], &operands[i]);
    if (bytes[i] && i < count->params) DRIVE(copy, queue, operands[i], input(bytes[i]), bytes[i], MODELC_TO_DEVICE);
  }
  DRIVE(launch, queue, kernel, &(modelc_launch){operands, sizes, scratch, count->operands, count->sizes, count->scratch});
  for (int64_t i = count->params; i < count->operands; i++) {
    if (bytes[i]) DRIVE(copy, queue, results[i] = malloc(bytes[i]), operands[i], bytes[i], MODELC_TO_HOST);
  }
  DRIVE(synchronise, queue);
  for (int64_t i = count->params; i < count->operands; i++) fwrite(results[i], 1, bytes[i], stdout);
  fflush(stdout);
  _Exit(0);
}
