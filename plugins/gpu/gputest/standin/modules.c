/* Modules, which are shared libraries from the stand-in for NVRTC, and launches of their functions. */
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include "standin.h"

#define DEFAULT_SHARED (48 << 10)

struct CUfunc_st {
  CUfunction next;
  char name[128];
  standin_kernel kernel;
  int shared_limit;
};

struct CUmod_st {
  void *library;
  int file;
  CUfunction functions;
};

CUresult cuModuleLoadData(CUmodule *module, const void *data) {
  FALLIBLE;
  const standin_image *image = data;
  REQUIRE(!memcmp(image->magic, STANDIN_MAGIC, sizeof image->magic), "the image is not from the stand-in for NVRTC");
  int arch = setting("STANDIN_ARCH", 90);
  bool fits = image->is_specific ? image->arch == arch : image->arch <= arch && (image->is_ptx || image->arch / 10 == arch / 10);
  if (!fits) return CUDA_ERROR_NO_BINARY_FOR_GPU;
  CUmodule m = *module = new_object("module", sizeof *m);
  m->file = memfd_create("module", MFD_CLOEXEC); /* it stays open, so that no two modules have one path */
  char path[64];
  snprintf(path, sizeof path, "/proc/self/fd/%d", m->file);
  REQUIRE(write(m->file, image + 1, image->bytes) == image->bytes && (m->library = dlopen(path, RTLD_NOW)), "%s", dlerror());
  return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule m) {
  CALL;
  drain_all();
  for (CUfunction f = m->functions, next; f; f = next) next = f->next, free(f);
  dlclose(m->library);
  close(m->file);
  free_object(m);
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule m, const char *name) {
  FALLIBLE;
  char symbol[160];
  snprintf(symbol, sizeof symbol, "standin_%s", name);
  void (*describe)(standin_machine *, standin_kernel *) = dlsym(m->library, symbol);
  if (!describe) return CUDA_ERROR_NOT_FOUND;
  CUfunction f = *function = malloc(sizeof *f);
  *f = (struct CUfunc_st){.next = m->functions, .shared_limit = DEFAULT_SHARED};
  m->functions = f;
  snprintf(f->name, sizeof f->name, "%s", name);
  describe(&machine, &f->kernel);
  return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction f, CUfunction_attribute attribute, int value) {
  FALLIBLE;
  int arch = setting("STANDIN_ARCH", 90), limit = arch == 80 ? 163 << 10 : arch == 90 || arch == 100 ? STANDIN_MAX_SHARED : 99 << 10;
  if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES || value > limit) return CUDA_ERROR_INVALID_VALUE;
  return f->shared_limit = value, CUDA_SUCCESS;
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *c, CUfunction f, void **parameters, void **extra) {
  FALLIBLE;
  grid g = {f->name, &f->kernel, {c->gridDimX, c->gridDimY, c->gridDimZ}, {c->blockDimX, c->blockDimY, c->blockDimZ}, c->sharedMemBytes};
  REQUIRE(g.blocks.x >= 1 && g.blocks.x <= INT32_MAX && g.blocks.y == 1 && g.blocks.z == 1, "%s has a bad grid", f->name);
  REQUIRE(g.threads.x >= 1 && g.threads.x <= 1024 && g.threads.y == 1 && g.threads.z == 1, "%s has a bad block", f->name);
  REQUIRE((int)g.shared <= f->shared_limit, "%s wants more shared memory than it was allowed", f->name);
  for (unsigned i = 0; i < c->numAttrs; i++) {
    REQUIRE(c->attrs[i].id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, "%s has an unknown attribute", f->name);
    g.overlaps = c->attrs[i].value.programmaticStreamSerializationAllowed;
  }
  for (int i = 0; i < f->kernel.count; i++) {
    void *address = *(void **)memcpy(&g.parameters[i], parameters[i], sizeof *g.parameters);
    REQUIRE(!f->kernel.is_pointer[i] || !address || on_device(address, 0) || is_pinned(address, 0),
            "parameter %d of %s is not memory that the GPU can reach", i, f->name);
  }
  enqueue(c->hStream, run_grid, &g, sizeof g);
  return CUDA_SUCCESS;
}
