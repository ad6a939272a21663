/* Device memory, pinned memory and copies. New memory holds NaNs. A block of device memory has a page that cannot be
   touched on each side, and ends as near the second as its alignment allows. */
#include <sys/mman.h>

#include "standin.h"

#define GUARD (1 << 20)
#define PAGE (1 << 16) /* the largest that Linux has */
#define ALIGNMENT 256

typedef struct block {
  struct block *next;
  unsigned char *pages, *data;
  size_t mapped, bytes;
  bool pinned;
} block;
static block *blocks;

static void protect(int access) {
  for (block *b = blocks; b; b = b->next) {
    if (!b->pinned) mprotect(b->pages, b->mapped, access);
  }
}

void open_memory(void) { protect(PROT_READ | PROT_WRITE); }

void close_memory(void) {
  for (block *b = blocks; b; b = b->next) {
    for (unsigned char *p = b->data + b->bytes; p < b->pages + b->mapped; p++) REQUIRE(*p == 0xff, "a block of %zu bytes was overrun", b->bytes);
    for (unsigned char *p = b->data - ALIGNMENT; p < b->data; p++) REQUIRE(*p == 0xff, "a block of %zu bytes was underrun", b->bytes);
  }
  protect(PROT_NONE);
}

static bool inside(const unsigned char *address, size_t bytes, bool pinned) {
  for (block *b = blocks; b; b = b->next) {
    if (b->pinned == pinned && address >= b->data && address + bytes <= b->data + b->bytes) return true;
  }
  return false;
}

bool on_device(const void *address, size_t bytes) { return inside(address, bytes, false); }
bool is_pinned(const void *address, size_t bytes) { return inside(address, bytes, true); }

static void *take(size_t bytes, bool pinned) {
  REQUIRE(bytes, "no bytes were allocated");
  size_t aligned = (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT, mapped = (aligned + ALIGNMENT + PAGE - 1) / PAGE * PAGE;
  unsigned char *pages = (unsigned char *)mmap(NULL, mapped + 2 * GUARD, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + GUARD;
  block *b = new_object(pinned ? "block of pinned memory" : "block of device memory", sizeof *b);
  *b = (block){blocks, pages, pages + mapped - aligned, mapped, bytes, pinned};
  blocks = b;
  mprotect(pages, mapped, PROT_READ | PROT_WRITE);
  memset(pages, 0xff, mapped);
  if (!pinned) mprotect(pages, mapped, PROT_NONE);
  return b->data;
}

static CUresult give_back(void *data, bool pinned) {
  drain_all();
  block **link = &blocks;
  while (*link && ((*link)->data != data || (*link)->pinned != pinned)) link = &(*link)->next;
  block *b = *link;
  REQUIRE(b, "%p was freed, and is no block of that kind", data);
  *link = b->next;
  /* The addresses stay reserved, so that a use after this faults. */
  mmap(b->pages, b->mapped, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
  free_object(b);
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) {
  CALL;
  MAY_FAIL(CUDA_ERROR_OUT_OF_MEMORY);
  outside_capture(__func__);
  if (bytes > (size_t)1 << 30) return CUDA_ERROR_OUT_OF_MEMORY;
  return *address = (uintptr_t)take(bytes, false), CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void **address, size_t bytes, unsigned flags) {
  FALLIBLE;
  outside_capture(__func__);
  return *address = take(bytes, true), CUDA_SUCCESS;
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *address, void *host, unsigned flags) {
  FALLIBLE;
  REQUIRE(is_pinned(host, 1) && !flags, "%s was given memory that is not pinned", __func__);
  return *address = (uintptr_t)host, CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) { CALL; return give_back((void *)address, false); }
CUresult cuMemFreeHost(void *address) { CALL; return give_back(address, true); }

typedef struct {
  void *to;
  const void *from;
  size_t bytes;
} transfer;

static void run_transfer(const void *data) {
  const transfer *t = data;
  memcpy(t->to, t->from, t->bytes);
}

static CUresult copy(void *to, bool to_device, const void *from, bool from_device, size_t bytes, CUstream stream) {
  REQUIRE(on_device(to, bytes) == to_device && on_device(from, bytes) == from_device, "a copy of %zu bytes has the wrong kind of memory", bytes);
  enqueue(stream, run_transfer, &(transfer){to, from, bytes}, sizeof(transfer));
  if ((to_device || is_pinned(to, bytes)) && (from_device || is_pinned(from, bytes))) return CUDA_SUCCESS;
  drain(stream); /* CUDA has done with ordinary memory when it returns */
  return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
  FALLIBLE;
  return copy((void *)to, true, from, false, bytes, stream);
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
  FALLIBLE;
  return copy(to, false, (void *)from, true, bytes, stream);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  FALLIBLE;
  return copy((void *)to, true, (void *)from, true, bytes, stream);
}
