/* Uses the tests' lookup model from C. The arguments are a scenario and a number of runs. Tests of the command line
   check the model's numbers, so each run here must equal the first run of a fresh context. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cuda.h>

#include "model.h"

enum { WIDTH = 8, ROWS = 40, GPU = 1, VARIANTS = 2 };

static _Thread_local modelc_error error;
static modelc_model *model;
static int runs;

#define CHECK(ok) ((ok) ? (void)0 : (fprintf(stderr, "line %d: %s (%s)\n", __LINE__, #ok, error.message), _Exit(1)))

typedef struct {
  _Alignas(16) float x[ROWS][WIDTH];
  int64_t ids[ROWS];
  float y[2][ROWS][WIDTH];
} arrays;

static arrays inputs(int variant) {
  arrays a = {0};
  for (int i = 0; i < ROWS * WIDTH; i++) a.x[i / WIDTH][i % WIDTH] = (float)((i * 37 + variant) % 19) / 19;
  for (int i = 0; i < ROWS; i++) a.ids[i] = (i + variant) % 11;
  return a;
}

/* The arrays may be on either device, and are not touched here. */
static modelc_status run(modelc_context *c, char *base, int device, int rows) {
  size_t floats = sizeof(float) * WIDTH * rows;
  modelc_tensor in[] = {{base + offsetof(arrays, x), floats, device, MODELC_F32, 2, {rows, WIDTH}},
                        {base + offsetof(arrays, ids), 8 * rows, device, MODELC_I64, 1, {rows}}};
  modelc_tensor out[] = {{.data = base + offsetof(arrays, y[0]), .bytes = floats, .device = device},
                         {.data = base + offsetof(arrays, y[1]), .bytes = floats, .device = device}};
  return modelc_run(c, 0, in, out, &error);
}

static modelc_context *context(CUstream stream) {
  modelc_context *c;
  CHECK(!modelc_context_create(model, (void *[]){NULL, stream}, &c, &error));
  return c;
}

static arrays expected[VARIANTS];

static void check_on_host(modelc_context *c, int variant, int rows) {
  arrays a = inputs(variant);
  CHECK(!run(c, (char *)&a, MODELC_HOST, rows));
  for (int i = 0; i < 2; i++) CHECK(!memcmp(a.y[i], expected[variant].y[i], sizeof(float) * WIDTH * rows));
}

static void *on_host(void *vary_sizes) {
  modelc_context *c = context(NULL);
  for (int i = 0; i < (vary_sizes ? 3 * ROWS : runs); i++) check_on_host(c, i % VARIANTS, vary_sizes ? i / 3 : ROWS);
  modelc_context_destroy(c);
  return NULL;
}

/* Run i has its arrays at i * stride bytes into one block. Nothing waits for their upload but the stream's order. */
static void on_device(int own_stream, size_t stride) {
  CUcontext primary;
  CUstream stream = NULL;
  CUdeviceptr block;
  arrays *pinned;
  CHECK(!cuDevicePrimaryCtxRetain(&primary, 0) && !cuCtxPushCurrent(primary));
  CHECK(!own_stream || !cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  CHECK(!cuMemAlloc(&block, sizeof(arrays) + 8 * stride) && runs <= 8 && !cuMemHostAlloc((void **)&pinned, 8 * sizeof(arrays), 0));
  modelc_context *c = context(stream);
  for (int i = 0; i < 8; i++) {
    pinned[i] = inputs(i % VARIANTS);
    if (stride || i == 0) CHECK(!cuMemcpyHtoDAsync(block + i * stride, &pinned[i], sizeof(arrays), stream));
  }
  for (int i = 0; i < runs; i++) CHECK(!run(c, (char *)block + i * stride, GPU, ROWS));
  for (int i = runs - 4; i < runs; i++) {
    arrays a;
    CHECK(!cuMemcpyDtoHAsync(&a, block + i * stride, sizeof a, stream) && !memcmp(&a, &expected[stride ? i % VARIANTS : 0], sizeof a));
  }
  modelc_context_destroy(c);
  CHECK(!cuMemFree(block) && !cuMemFreeHost(pinned) && (!stream || !cuStreamDestroy(stream)));
  CHECK(!cuCtxPopCurrent(&primary) && !cuDevicePrimaryCtxRelease(0));
}

static void threads(void) {
  pthread_t callers[4];
  for (int i = 0; i < 4; i++) CHECK(!pthread_create(&callers[i], NULL, on_host, NULL));
  for (int i = 0; i < 4; i++) pthread_join(callers[i], NULL);
}

/* A bad index is reported by the run that met it, replayed or not, and by no other. */
static void bad_index(void) {
  modelc_context *c = context(NULL);
  for (int i = 0; i < runs; i++) {
    arrays a = inputs(0);
    a.ids[i] = INT64_MAX >> i;
    CHECK(run(c, (char *)&a, MODELC_HOST, ROWS) == MODELC_ERROR_INPUT);
    check_on_host(c, 1, ROWS);
  }
  modelc_context_destroy(c);
}

/* Prints the message of a call that fails, and makes the call again. */
#define TWICE(call) CHECK(!(call) || (puts(error.message), !(call)))

static void recover(void) {
  modelc_context *c;
  arrays a[2] = {inputs(0), inputs(0)};
  TWICE(modelc_load(&model_program, NULL, &model, &error));
  TWICE(modelc_context_create(model, NULL, &c, &error));
  for (int i = 0; i < runs; i++) {
    TWICE(run(c, (char *)&a[i > 0], MODELC_HOST, 2));
    CHECK(a[0].y[1][1][0] > 0 && (i == 0 || !memcmp(&a[0], &a[1], sizeof *a)));
    a[1] = inputs(0);
  }
  modelc_context_destroy(c);
  modelc_unload(model);
}

int main(int argc, char **argv) {
  CHECK(argc == 3);
  const char *scenario = argv[1];
  runs = atoi(argv[2]);
  if (!strcmp(scenario, "recover")) return recover(), 0;
  CHECK(modelc_load(&model_program, &(modelc_options){.device_ordinal = 1}, &model, &error) == MODELC_ERROR_DEVICE);
  CHECK(strstr(error.message, "there is no GPU number 1"));
  CHECK(!modelc_load(&model_program, NULL, &model, &error));
  for (int i = 0; i < VARIANTS; i++) {
    modelc_context *c = context(NULL);
    expected[i] = inputs(i);
    CHECK(!run(c, (char *)&expected[i], MODELC_HOST, ROWS));
    modelc_context_destroy(c);
  }
  if (!strcmp(scenario, "host")) on_host(NULL);
  else if (!strcmp(scenario, "sizes")) on_host(&runs);
  else if (!strcmp(scenario, "device")) on_device(1, 0);
  else if (!strcmp(scenario, "default-stream")) on_device(0, 0);
  else if (!strcmp(scenario, "moving")) on_device(1, sizeof(arrays) + 8); /* every other is misaligned for a kernel */
  else if (!strcmp(scenario, "threads")) threads();
  else if (!strcmp(scenario, "bad-index")) bad_index();
  else CHECK(!"a known scenario");
  modelc_unload(model);
}
