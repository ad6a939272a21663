/* A program that uses the C API. Its argument names a scenario, and it exits with 0 if that went as it should.
   It is linked with the models that c_test.go builds. */
#define _GNU_SOURCE
#include <dirent.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "fake.h"
#include "modelc.h"

extern const modelc_program on_host, on_device, random_graphs, needs_avx2;

/* The entries of on_host and on_device. */
enum { CHAIN, MEASURED, OVERRUN };

static _Thread_local modelc_error error;

#define CHECK(ok) ((ok) ? (void)0 : (fprintf(stderr, "line %d: %s (%s)\n", __LINE__, #ok, error.message), _exit(1)))
#define FAILS(call, status, words) CHECK((call) == status && strstr(error.message, words))

/* The linker sends the runtime's allocations here. */
static atomic_int allocations;
int __real_posix_memalign(void **, size_t, size_t);
void *__real_calloc(size_t, size_t);
int __wrap_posix_memalign(void **p, size_t alignment, size_t bytes) { return allocations++, __real_posix_memalign(p, alignment, bytes); }
void *__wrap_calloc(size_t count, size_t item) { return allocations++, __real_calloc(count, item); }

static modelc_model *load(const modelc_program *program, int threads) {
  modelc_model *m;
  CHECK(!modelc_load(program, &(modelc_options){.threads = threads}, &m, &error));
  return m;
}

static modelc_context *context(modelc_model *m) {
  modelc_context *c;
  CHECK(!modelc_context_create(m, NULL, &c, &error));
  return c;
}

static modelc_tensor vector(int64_t *data, int64_t n) { return (modelc_tensor){data, 8 * n, MODELC_HOST, MODELC_I64, 1, {n}}; }

/* The chain gives y = 3 * (x + x) + x, and the sum of y. */
static modelc_status try_chain(modelc_context *c, int64_t n, int64_t seed) {
  int64_t x[3000], y[3000], total, want = 0;
  for (int64_t i = 0; i < n; i++) want += 7 * (x[i] = seed + i);
  modelc_tensor in = vector(x, n), out[] = {vector(y, n), vector(&total, 1)};
  modelc_status status = modelc_run(c, CHAIN, &in, out, &error);
  for (int64_t i = 0; i < n && !status; i++) CHECK(y[i] == 7 * x[i]);
  CHECK(status || total == want);
  return status;
}

static void chain(modelc_context *c, int64_t n, int64_t seed) { CHECK(!try_chain(c, n, seed)); }

static void *caller(void *model) {
  modelc_model *own = load(&on_host, 3); /* shares the pool */
  modelc_context *contexts[] = {context(model), context(own)};
  for (int i = 0; i < 60; i++) chain(contexts[i % 2], i * i * 37 % 3000, i);
  modelc_context_destroy(contexts[0]);
  modelc_context_destroy(contexts[1]);
  modelc_unload(own);
  return NULL;
}

static void concurrent(void) {
  modelc_model *models[] = {load(&on_host, 3), load(&on_device, 3)};
  pthread_t callers[8];
  for (int i = 0; i < 8; i++) CHECK(!pthread_create(&callers[i], NULL, caller, models[i % 4 == 3]));
  for (int i = 0; i < 8; i++) pthread_join(callers[i], NULL);
  modelc_context *c = context(models[0]);
  for (int i = 0; i < 40; i++) { /* meets workers that are awake, falling asleep and asleep */
    usleep(i * 50);
    chain(c, 3000, i);
  }
  modelc_context_destroy(c);
  modelc_unload(models[0]);
  modelc_unload(models[1]);
}

/* Counts the process's other threads: all, or those that are not asleep. */
static int other_threads(int awake) {
  DIR *tasks = opendir("/proc/self/task");
  int count = 0;
  for (struct dirent *e; (e = readdir(tasks));) {
    char path[300], state = 0;
    snprintf(path, sizeof path, "/proc/self/task/%s/stat", e->d_name);
    FILE *f = atoi(e->d_name) && atoi(e->d_name) != getpid() ? fopen(path, "r") : NULL;
    if (f && fscanf(f, "%*d %*s %c", &state) == 1) count += !awake || state != 'S';
    if (f) fclose(f);
  }
  closedir(tasks);
  return count;
}

#define EVENTUALLY(ok) for (int tries = 0; !(ok); usleep(1000)) CHECK(++tries < 20000)

static void pool_life(void) {
  modelc_model *a = load(&on_host, 4), *b = load(&on_host, 4);
  modelc_context *ca = context(a), *cb = context(b);
  chain(ca, 1000, 1);
  chain(cb, 1000, 2);
  CHECK(other_threads(0) == 3);
  EVENTUALLY(other_threads(1) == 0);
  modelc_context_destroy(ca);
  modelc_unload(a);
  chain(cb, 1000, 3);
  modelc_context_destroy(cb);
  modelc_unload(b);
  EVENTUALLY(other_threads(0) == 0);
}

static void forked(void) {
  modelc_model *m = load(&on_host, 3);
  modelc_context *c = context(m);
  for (int i = 0; i < 4; i++) {
    chain(c, 2000, i);
    usleep(i * 1000);
    pid_t child = fork();
    if (child == 0) {
      if (i % 2) chain(c, 2000, 5), CHECK(other_threads(0) == 2);
      modelc_context_destroy(c);
      modelc_unload(m);
      _exit(0);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
  }
  modelc_context_destroy(c);
  modelc_unload(m);
}

static void backwards(void *calls, void (*body)(void *, int), void *arg, int count) {
  CHECK(count <= 5);
  ++*(int *)calls;
  while (count--) body(arg, count);
}

static void callers_pool(void) {
  int calls = 0;
  modelc_model *m;
  CHECK(!modelc_load(&on_host, &(modelc_options){.threads = 5, .parallel_for = backwards, .user = &calls}, &m, &error));
  modelc_context *c = context(m);
  chain(c, 1, 1);
  CHECK(calls == 0);
  chain(c, 2999, 1);
  CHECK(calls == 3 && other_threads(0) == 0);
  modelc_context_destroy(c);
  modelc_unload(m);
}

static void steady(void) {
  modelc_model *m = load(&on_host, 2);
  modelc_context *c = context(m);
  for (int round = 0; round < 2; round++) {
    allocations = 0;
    for (int64_t n = 0; n < 3000; n = 3 * n + 1) {
      chain(c, n, n);
      modelc_tensor in = vector(&n, 1), out = {0};
      CHECK(!modelc_run(c, MEASURED, &in, &out, &error) && out.shape[0] == n && out.bytes == 8 * (size_t)n);
    }
    CHECK(round ? allocations == 0 : allocations > 0);
  }
  modelc_context_destroy(c);
  modelc_unload(m);
}

static void arguments(void) {
  modelc_model *m;
  FAILS(modelc_load(NULL, NULL, &m, &error), MODELC_ERROR_ARGUMENT, "NULL");
  FAILS(modelc_load(&on_host, &(modelc_options){.threads = -1}, &m, &error), MODELC_ERROR_ARGUMENT, "threads");
  FAILS(modelc_load(&on_device, &(modelc_options){.device_ordinal = 2}, &m, &error), MODELC_ERROR_DEVICE, "fake: there is no device 2");
  CHECK(!m && !modelc_load(&on_host, NULL, &m, NULL) && modelc_describe(m)->threads >= 1);
  modelc_context *c = context(m);
  int64_t x[9] = {0}, y[8], total;
  modelc_tensor in = vector(x, 8), out[2] = {{0}};
  CHECK(!modelc_output_shapes(c, CHAIN, &in, out, &error) && out[0].bytes == 64 && out[0].shape[0] == 8 && out[1].dtype == MODELC_I64);
  FAILS(modelc_run(c, CHAIN, &in, out, &error), MODELC_ERROR_ARGUMENT, "output \"y0\" needs 64 bytes, and has 0");
  out[0] = vector(y, 7), out[1] = vector(&total, 1);
  FAILS(modelc_run(c, CHAIN, &in, out, &error), MODELC_ERROR_ARGUMENT, "needs 64 bytes, and has 56");
  out[0] = vector(x + 1, 8);
  FAILS(modelc_run(c, CHAIN, &in, out, &error), MODELC_ERROR_ARGUMENT, "output \"y0\" overlaps \"x0\"");
  out[0] = vector(y, 8), out[1].data = y + 7;
  FAILS(modelc_run(c, CHAIN, &in, out, &error), MODELC_ERROR_ARGUMENT, "output \"y1\" overlaps \"y0\"");
  out[1].data = x + 8, in.data = (char *)x + 1;
  FAILS(modelc_run(c, CHAIN, &in, out, &error), MODELC_ERROR_ARGUMENT, "input \"x0\" is not aligned");
  in.data = x, in.device = 1;
  FAILS(modelc_run(c, CHAIN, &in, out, &error), MODELC_ERROR_ARGUMENT, "on device 1");
  in.device = MODELC_HOST, in.rank = 99;
  FAILS(modelc_run(c, CHAIN, &in, out, &error), MODELC_ERROR_INPUT, "of rank 99");
  in.rank = 1;
  FAILS(modelc_run(c, 3, &in, out, &error), MODELC_ERROR_ARGUMENT, "no entry 3");
  CHECK(modelc_run(c, CHAIN, NULL, out, NULL) == MODELC_ERROR_ARGUMENT);
  CHECK(!modelc_run(c, CHAIN, &in, out, &error));
  in = vector(x, 1);
  CHECK(!modelc_output_shapes(c, MEASURED, &in, out, &error) && out[0].shape[0] == -1 && out[0].bytes == 0);
  x[0] = 1;
  CHECK(!modelc_run(c, MEASURED, &in, out, &error));
  in = out[0];
  FAILS(modelc_run(c, MEASURED, &in, out, &error), MODELC_ERROR_ARGUMENT, "copy it first");
  modelc_context_destroy(c);
  modelc_unload(m);
}

static void replay(void) {
  modelc_model *m = load(&on_device, 1);
  int uploads = fake.copies;
  modelc_context *c = context(m);
  CHECK(uploads == 1 && fake.copies == uploads);
  chain(c, 100, 1);
  CHECK(fake.launches == 4 && fake.replays == 0 && fake.copies == uploads + 3);
  for (int i = 0; i < 3; i++) chain(c, i % 2 ? 100 : 50, i);
  int launches = fake.launches, replays = fake.replays, held = fake.allocations;
  for (int i = 0; i < 10; i++) chain(c, i % 2 ? 100 : 50, i);
  CHECK(fake.launches == launches && fake.replays == replays + 10 && fake.allocations == held);
  for (int i = 0; i < 90; i++) chain(c, i / 3 * 10, i); /* more sizes than are kept, and arenas that move */

  modelc_launch_time times[8] = {{0}};
  modelc_profile(c, times);
  chain(c, 290, 1);
  for (int i = 0; i < 8; i++) CHECK(times[i].calls == (i < 4));
  modelc_context_destroy(c);
  modelc_unload(m);
  CHECK(fake.held == 0);
}

static modelc_tensor there(int64_t *data, int64_t n) {
  modelc_tensor t = vector((int64_t *)((uintptr_t)data ^ FAKE_TAG), n);
  t.device = 1;
  return t;
}

static void device_memory(void) {
  modelc_model *m = load(&on_device, 1);
  CHECK(modelc_describe(m)->device_count == 2 && !strcmp(modelc_describe(m)->devices[1], "fake"));
  modelc_context *c;
  CHECK(!modelc_context_create(m, (void *[]){NULL, &c}, &c, &error) && fake.stream == &c);
  _Alignas(16) int64_t x[][2] = {{1, 2}, {3, 4}}, y[2], total, row[40];
  int copies = fake.copies;
  for (int i = 0; i < 6; i++) { /* a recording for other addresses must not be replayed */
    modelc_tensor in = there(x[i / 3], 2), out[] = {there(y, 2), there(&total, 1)};
    CHECK(!modelc_run(c, CHAIN, &in, out, &error) && y[1] == 7 * x[i / 3][1] && total == y[0] + y[1]);
  }
  CHECK(fake.copies == copies + 3 && fake.replays == 3); /* only the run whose input had moved copied */
  for (int i = 0; i < 40; i++) row[i] = i;
  int launches = fake.launches;
  for (int i = 0; i < 38; i++) { /* new addresses each time, half of them misaligned, share one recording */
    modelc_tensor in = there(row + i, 2), out[] = {there(y, 2), there(&total, 1)};
    CHECK(!modelc_run(c, CHAIN, &in, out, &error) && y[1] == 7 * (i + 1) && total == y[0] + y[1]);
  }
  CHECK(fake.launches == launches + 4);
  for (int device = 0; device < 2; device++) {
    modelc_tensor in = there(&x[1][1], 1), out = {.device = device};
    CHECK(!modelc_run(c, MEASURED, &in, &out, &error) && out.shape[0] == 4);
    CHECK(((int64_t *)((uintptr_t)out.data ^ (device ? FAKE_TAG : 0)))[3] == 6);
  }
  modelc_context_destroy(c);
  modelc_unload(m);
}

/* Fails each call of the driver in turn. */
static void driver_failures(void) {
  for (int n = 1;; n++) {
    fake.fail_in = n;
    modelc_model *m;
    modelc_context *c = NULL;
    modelc_status status = modelc_load(&on_device, NULL, &m, &error);
    if (!status) status = modelc_context_create(m, NULL, &c, &error);
    for (int i = 0; i < 4 && !status; i++) status = try_chain(c, i < 3 ? 10 : 500, i);
    if (fake.fail_in) CHECK(!status && n > 30);
    else FAILS(status, MODELC_ERROR_DEVICE, "was made to fail");
    for (int i = 0; i < 3 && c && status; i++) chain(c, 10, i);
    modelc_context_destroy(c);
    modelc_unload(m);
    CHECK(fake.held == 0);
    if (!status) return;
  }
}

/* Runs every entry on one context, with buffers of exactly the right size. */
static void sweep(void) {
  modelc_model *m = load(&random_graphs, 2);
  modelc_context *c = context(m);
  const modelc_model_info *info = modelc_describe(m);
  for (int run = 0; run < 3 * info->entry_count; run++) {
    int entry = run % info->entry_count;
    const modelc_entry_info *e = &info->entries[entry];
    modelc_tensor in[8], out[8] = {{0}};
    for (int i = 0; i < e->input_count; i++) {
      int64_t n = e->inputs[i].shape[0] < 0 ? run % 11 : e->inputs[i].shape[0], *x = malloc(8 * n);
      for (int64_t k = 0; k < n; k++) x[k] = run * k + i;
      in[i] = vector(x, n);
    }
    CHECK(!modelc_output_shapes(c, entry, in, out, &error));
    for (int i = 0; i < e->output_count; i++) out[i].data = e->outputs[i].sized_by_data ? NULL : malloc(out[i].bytes);
    CHECK(!modelc_run(c, entry, in, out, &error));
    for (int i = 0; i < e->output_count; i++) {
      volatile char sink = 0;
      for (size_t k = 0; k < out[i].bytes; k++) sink ^= ((char *)out[i].data)[k];
      if (!e->outputs[i].sized_by_data) free(out[i].data);
    }
    for (int i = 0; i < e->input_count; i++) free(in[i].data);
  }
  modelc_context_destroy(c);
  modelc_unload(m);
}

static void overrun(void) {
  int64_t x[8] = {0}, y[8];
  modelc_tensor in = vector(x, 8), out = vector(y, 8);
  modelc_run(context(load(&on_host, 1)), OVERRUN, &in, &out, &error);
}

static void avx2(void) { modelc_unload(load(&needs_avx2, 1)); }

int main(int argc, char **argv) {
  alarm(120);
#define SCENARIO(name) if (argc == 2 && !strcmp(argv[1], #name)) return name(), 0
  SCENARIO(concurrent);
  SCENARIO(pool_life);
  SCENARIO(forked);
  SCENARIO(callers_pool);
  SCENARIO(steady);
  SCENARIO(arguments);
  SCENARIO(replay);
  SCENARIO(device_memory);
  SCENARIO(driver_failures);
  SCENARIO(sweep);
  SCENARIO(overrun);
  SCENARIO(avx2);
  return 2;
}
