/* A context's memory: regions, the layout of arenas, and copies. */

#define HOST_ALIGNMENT 64
#define HUGE_PAGE (2 << 20)

/* More than any address space, and small enough that sums of a few cannot overflow. */
#define TOO_MANY_BYTES (INT64_C(1) << 60)

/* Under AddressSanitizer all of a context's memory is poisoned but the buffers of the step in progress, and slots
   have gaps between them, so that a kernel that strays from its operands is caught. */
#if defined(__has_feature)
#if __has_feature(address_sanitizer)
#define SANITIZED 1
#endif
#endif
#if defined(SANITIZED) || defined(__SANITIZE_ADDRESS__)
#include <sanitizer/asan_interface.h>
#define GAP 256
static void expose(const void *address, int64_t bytes, bool exposed) {
  if (bytes > 0) (exposed ? __asan_unpoison_memory_region : __asan_poison_memory_region)(address, (size_t)bytes);
}
#else
#define GAP 0
static void expose(const void *address, int64_t bytes, bool exposed) { (void)address, (void)bytes, (void)exposed; }
#endif

static const plan_slot *slot_of(const modelc_context *c, int64_t buffer) {
  return &c->model->slots[c->model->buffers[buffer].slot];
}
static char *address_of(const modelc_context *c, int64_t buffer) { return c->addresses[c->model->buffers[buffer].slot]; }
static int64_t bytes_of(const modelc_context *c, int64_t buffer) { return c->values[c->model->buffers[buffer].bytes]; }

static void expose_buffer(const modelc_context *c, int64_t buffer, bool exposed) {
  if (!GAP) return;
  const plan_slot *s = slot_of(c, buffer);
  bool ours = s->kind == SLOT_ARENA || address_of(c, buffer) == c->regions[s - c->model->slots].address;
  if (s->device == MODELC_HOST && ours) expose(address_of(c, buffer), bytes_of(c, buffer), exposed);
}

/* Waits for the work that is queued on a device. */
static modelc_status synchronise(modelc_context *c, int64_t d) {
  if (!c->lanes[d].busy) return MODELC_OK;
  c->lanes[d].busy = false;
  return synchronise_queue(c->model, d, c->lanes[d].queue, c->error);
}

static void release(modelc_context *c, region *r) {
  if (r->address && r->device != MODELC_HOST) {
    const device *d = &c->model->devices[r->device];
    d->driver->release(d->handle, r->address);
  } else {
    free(r->address);
  }
  *r = (region){NULL, 0, MODELC_HOST};
}

/* Makes r hold at least that many bytes on a device. What it held may be lost. */
static modelc_status reserve(modelc_context *c, region *r, int64_t d, int64_t bytes) {
  if (bytes == 0 || (bytes <= r->capacity && r->device == d)) return MODELC_OK;
  /* Sizes that creep up, as a sequence does while it is generated, then cause few allocations. */
  if (r->device == d && bytes < r->capacity + r->capacity / 4) bytes = r->capacity + r->capacity / 4;
  TRY(synchronise(c, r->device));
  release(c, r);
  void *address = NULL;
  if (d != MODELC_HOST) {
    DRIVE(c->model, d, c->error, allocate, c->model->devices[d].handle, (size_t)bytes, &address);
  } else {
    int64_t alignment = bytes >= HUGE_PAGE ? HUGE_PAGE : HOST_ALIGNMENT;
    bytes = round_up(bytes, alignment);
    if (posix_memalign(&address, (size_t)alignment, (size_t)bytes)) {
      return FAIL(c->error, MODELC_ERROR_MEMORY, "cannot allocate %" PRId64 " bytes for the run", bytes);
    }
#ifdef MADV_HUGEPAGE
    if (alignment == HUGE_PAGE) madvise(address, (size_t)bytes, MADV_HUGEPAGE); /* only advice */
#endif
    expose(address, bytes, false);
  }
  *r = (region){address, bytes, d};
  return MODELC_OK;
}

/* Gives a buffer in a SLOT_OWN the memory of that slot. */
static modelc_status reserve_buffer(modelc_context *c, int64_t buffer) {
  int64_t slot = c->model->buffers[buffer].slot;
  TRY(reserve(c, &c->regions[slot], c->model->slots[slot].device, bytes_of(c, buffer)));
  c->addresses[slot] = c->regions[slot].address;
  return MODELC_OK;
}

/* Sets the address of each of the entry's weights and arena slots, for the present sizes. */
static modelc_status lay_out(modelc_context *c) {
  const modelc_model *m = c->model;
  span slots = c->entry->slots, buffers = c->entry->buffers;
  memset(c->extents + slots.first, 0, (size_t)slots.count * sizeof *c->extents);
  for (int64_t b = buffers.first; b < buffers.first + buffers.count; b++) {
    int64_t *extent = &c->extents[m->buffers[b].slot], bytes = bytes_of(c, b);
    if (bytes > *extent && bytes < TOO_MANY_BYTES) *extent = bytes; /* any other fails a check before it is used */
  }
  for (int64_t d = 0; d < m->plan->devices.count; d++) c->lanes[d].used = 0;
  for (int64_t s = slots.first; s < slots.first + slots.count; s++) {
    if (m->slots[s].kind != SLOT_ARENA) continue;
    int64_t d = m->slots[s].device;
    c->extents[s] = d == MODELC_HOST ? round_up(c->extents[s], HOST_ALIGNMENT) + GAP : round_up(c->extents[s], DEVICE_ALIGNMENT);
    if ((c->lanes[d].used += c->extents[s]) > TOO_MANY_BYTES) return no_memory(c->error);
  }
  for (int64_t d = 0; d < m->plan->devices.count; d++) {
    TRY(reserve(c, &c->lanes[d].arena, d, c->lanes[d].used));
    c->lanes[d].used = 0;
  }
  for (int64_t s = slots.first; s < slots.first + slots.count; s++) {
    lane *l = &c->lanes[m->slots[s].device];
    if (m->slots[s].kind == SLOT_WEIGHT) c->addresses[s] = m->weights[m->slots[s].weight];
    if (m->slots[s].kind != SLOT_ARENA) continue;
    c->addresses[s] = c->extents[s] ? l->arena.address + l->used : NULL;
    l->used += c->extents[s];
  }
  return MODELC_OK;
}

/* Memory on a device. */
typedef struct {
  char *address;
  int64_t device;
} place;

static place place_of(const modelc_context *c, int64_t buffer) {
  return (place){address_of(c, buffer), slot_of(c, buffer)->device};
}

/* Copies between any two devices. If one of them is not the host, the copy may be only queued. */
static modelc_status copy(modelc_context *c, place to, place from, int64_t bytes) {
  if (bytes == 0) return MODELC_OK;
  if (to.device == MODELC_HOST && from.device == MODELC_HOST) {
    memcpy(to.address, from.address, (size_t)bytes);
    return MODELC_OK;
  }
  if (to.device != MODELC_HOST && from.device != MODELC_HOST && to.device != from.device) {
    TRY(reserve(c, &c->bounce, MODELC_HOST, bytes));
    place bounce = {c->bounce.address, MODELC_HOST};
    expose(bounce.address, bytes, true);
    TRY(copy(c, bounce, from, bytes));
    TRY(synchronise(c, from.device));
    TRY(copy(c, to, bounce, bytes));
    return synchronise(c, to.device);
  }
  int64_t d = to.device == MODELC_HOST ? from.device : to.device;
  modelc_direction direction = to.device == from.device ? MODELC_ON_DEVICE : to.device == d ? MODELC_TO_DEVICE : MODELC_TO_HOST;
  c->lanes[d].busy = true;
  DRIVE(c->model, d, c->error, copy, c->lanes[d].queue, to.address, from.address, (size_t)bytes, direction);
  return MODELC_OK;
}

/* Copies, and if that crosses devices waits, so that the host may read or reuse its side. */
static modelc_status copy_now(modelc_context *c, place to, place from, int64_t bytes) {
  TRY(copy(c, to, from, bytes));
  if (to.device == from.device) return MODELC_OK;
  TRY(synchronise(c, to.device));
  return synchronise(c, from.device);
}
