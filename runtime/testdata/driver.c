/* A device for tests, which is as unforgiving as a real one. Its addresses fault if the host uses them, and differ
   from those of every other copy of this driver. Its queues do nothing until they are synchronised. A kernel's code
   is its name in kernels.c. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "driver.h"
#include "fake.h"

#define KERNEL(name) static int k_##name(const modelc_call *c)
#include "kernels.c"

__attribute__((weak)) fake_state fake;

static void *flip(const void *address) { return address ? (void *)((uintptr_t)address ^ FAKE_TAG) : NULL; }

/* Starts a call that the test may have chosen to fail. */
#define FALLIBLE()                                                                   \
  if (fake.fail_in && --fake.fail_in == 0) {                                         \
    snprintf(message, MODELC_DRIVER_MESSAGE, "%s was made to fail", __func__);       \
    return MODELC_DRIVER_FAILED;                                                     \
  }

static void *hold(size_t bytes) { return fake.held++, fake.allocations++, memset(aligned_alloc(256, (bytes + 255) / 256 * 256), 0, bytes); }
static void drop(void *address) { fake.held--, free(address); }

typedef struct {
  modelc_kernel *kernel; /* NULL for a copy */
  void *operands[3], *scratch;
  int64_t sizes[2];
} command;

typedef struct {
  int count;
  command items[4096];
} list;

typedef struct {
  list pending, *recording;
} queue;

static int fake_open(int ordinal, void **device, char *message) {
  FALLIBLE();
  if (ordinal) return snprintf(message, MODELC_DRIVER_MESSAGE, "there is no device %d", ordinal), MODELC_DRIVER_FAILED;
  return *device = hold(1), MODELC_DRIVER_OK;
}

static int fake_load(void *device, const void *code, size_t bytes, void **kernel, char *message) {
  FALLIBLE();
#define NAMED(name) {#name, k_##name}
  static const struct { const char *name; modelc_kernel *kernel; } all[] = {
      NAMED(add), NAMED(mul), NAMED(reduce), NAMED(gather), NAMED(and), NAMED(lt), NAMED(iota), NAMED(concat), NAMED(slice), NAMED(neg)};
  for (size_t i = 0; i < sizeof all / sizeof *all; i++) {
    if (strlen(all[i].name) != bytes || memcmp(all[i].name, code, bytes) || (uintptr_t)code % 64) continue;
    *(modelc_kernel **)(*kernel = hold(sizeof(void *))) = all[i].kernel;
    return MODELC_DRIVER_OK;
  }
  abort();
}

static void fake_drop(void *owner, void *thing) { drop(thing); }

static int fake_allocate(void *device, size_t bytes, void **address, char *message) {
  FALLIBLE();
  if (!bytes) abort();
  return *address = flip(hold(bytes)), MODELC_DRIVER_OK;
}

static void fake_release(void *device, void *address) { drop(flip(address)); }

static int fake_create_queue(void *device, void *stream, void **q, char *message) {
  FALLIBLE();
  fake.stream = stream;
  return *q = hold(sizeof(queue)), MODELC_DRIVER_OK;
}

static void fake_destroy_queue(void *q) {
  if (((queue *)q)->pending.count || ((queue *)q)->recording) abort();
  drop(q);
}

static int push(list *l, command c) {
  if (l->count == sizeof l->items / sizeof *l->items) abort();
  return l->items[l->count++] = c, MODELC_DRIVER_OK;
}

static int fake_copy(void *q, void *to, const void *from, size_t bytes, modelc_direction direction, char *message) {
  FALLIBLE();
  if (((queue *)q)->recording || !bytes) abort();
  fake.copies++;
  void *source = direction == MODELC_TO_DEVICE ? (void *)from : flip(from);
  return push(&((queue *)q)->pending, (command){.operands = {direction == MODELC_TO_HOST ? to : flip(to), source}, .sizes = {bytes}});
}

static int fake_launch(void *handle, void *kernel, const modelc_launch *launch, char *message) {
  FALLIBLE();
  queue *q = handle;
  command c = {.kernel = *(modelc_kernel **)kernel, .scratch = flip(launch->scratch)};
  for (int i = 0; i < launch->operand_count; i++) {
    if ((uintptr_t)(c.operands[i] = flip(launch->operands[i])) % MODELC_DRIVER_ALIGNMENT) abort();
  }
  for (int i = 0; i < launch->size_count; i++) c.sizes[i] = launch->sizes[i];
  fake.launches++;
  return push(q->recording ? q->recording : &q->pending, c);
}

static int in_turn(const modelc_call *call, modelc_task *task, int64_t count) {
  int status = MODELC_KERNEL_OK;
  for (int64_t i = 0; i < count && !status; i++) status = task(call, i, 0);
  return status;
}

static int fake_synchronise(void *q, char *message) {
  list *l = &((queue *)q)->pending;
  _Alignas(64) char registers[64];
  int status = MODELC_DRIVER_OK;
  for (command *c = l->items; c < l->items + l->count; c++) {
    modelc_call call = {c->operands, c->sizes, c->scratch, registers, sizeof registers, 1, in_turn};
    if (!c->kernel) memcpy(c->operands[0], c->operands[1], c->sizes[0]);
    else if (c->kernel(&call)) status = MODELC_DRIVER_BAD_INDEX;
  }
  l->count = 0;
  FALLIBLE();
  return status;
}

static int fake_begin_recording(void *q, char *message) {
  FALLIBLE();
  return ((queue *)q)->recording = hold(sizeof(list)), MODELC_DRIVER_OK;
}

static int fake_end_recording(void *handle, void **recording, char *message) {
  queue *q = handle;
  *recording = q->recording;
  q->recording = NULL;
  return MODELC_DRIVER_OK;
}

static int fake_replay(void *q, void *recording, char *message) {
  FALLIBLE();
  list *l = recording;
  for (int i = 0; i < l->count; i++) push(&((queue *)q)->pending, l->items[i]);
  return fake.replays++, MODELC_DRIVER_OK;
}

const modelc_driver MODELC_DRIVER = {
    MODELC_DRIVER_VERSION, fake_open, drop, fake_load, fake_drop, fake_allocate, fake_release, fake_create_queue, fake_destroy_queue,
    fake_copy, fake_launch, fake_synchronise, fake_begin_recording, fake_end_recording, fake_replay, fake_drop};
