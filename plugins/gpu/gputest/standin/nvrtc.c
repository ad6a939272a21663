/* A stand-in for NVRTC, which compiles for the CPU with the compile.sh that lies beside it. */
#include <dlfcn.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <nvrtc.h>

#include "machine.h"

struct _nvrtcProgram {
  char *source, *log, *library;
  size_t log_bytes, library_bytes;
  standin_image image;
  int is_virtual;
};

static const int archs[] = {75, 80, 86, 89, 90, 100, 120};

const char *nvrtcGetErrorString(nvrtcResult result) {
  return result == NVRTC_ERROR_COMPILATION ? "NVRTC_ERROR_COMPILATION" : "NVRTC_ERROR_INVALID_OPTION";
}

nvrtcResult nvrtcVersion(int *major, int *minor) { return *major = 12, *minor = 0, NVRTC_SUCCESS; }
nvrtcResult nvrtcGetNumSupportedArchs(int *count) { return *count = sizeof archs / sizeof *archs, NVRTC_SUCCESS; }
nvrtcResult nvrtcGetSupportedArchs(int *to) { return memcpy(to, archs, sizeof archs), NVRTC_SUCCESS; }

nvrtcResult nvrtcCreateProgram(nvrtcProgram *p, const char *source, const char *name, int count, const char *const *headers,
                               const char *const *names) {
  *p = calloc(1, sizeof **p);
  (*p)->source = strdup(source);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram *p) {
  free((*p)->source), free((*p)->log), free((*p)->library), free(*p);
  return NVRTC_SUCCESS;
}

static char *read_file(const char *dir, const char *name, size_t *bytes) {
  char path[4200], *data = NULL;
  snprintf(path, sizeof path, "%s/%s", dir, name);
  FILE *from = fopen(path, "re"), *to = open_memstream(&data, bytes);
  for (int c; from && (c = getc(from)) != EOF;) putc(c, to);
  if (from) fclose(from);
  fclose(to);
  remove(path);
  return data;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram p, int count, const char *const *options) {
  char kind[16], suffix = 0, dir[4096], path[4200], home[4096], command[9000];
  p->image = (standin_image){STANDIN_MAGIC};
  for (int i = 0; i < count; i++) sscanf(options[i], "--gpu-architecture=%15[a-z]_%d%c", kind, &p->image.arch, &suffix);
  if (!p->image.arch) return NVRTC_ERROR_INVALID_OPTION;
  p->is_virtual = !strcmp(kind, "compute");
  p->image.is_specific = suffix == 'a';

  Dl_info self;
  dladdr(archs, &self);
  snprintf(dir, sizeof dir, "%s/standin-XXXXXX", getenv("TMPDIR") ?: "/tmp");
  if (!mkdtemp(dir)) abort();
  snprintf(path, sizeof path, "%s/kernel.cu", dir);
  FILE *source = fopen(path, "we");
  fputs(p->source, source);
  fclose(source);
  snprintf(command, sizeof command, "cd '%s' && sh '%s/compile.sh' -DSTANDIN_ARCH=%d %s >log 2>&1", dir,
           dirname(strcpy(home, self.dli_fname)), p->image.arch, p->image.is_specific ? "-D__CUDA_ARCH_FEAT_SM90_ALL" : "");
  int failed = pclose(popen(command, "re"));
  p->log = read_file(dir, "log", &p->log_bytes);
  p->library = read_file(dir, "kernel.so", &p->library_bytes);
  p->image.bytes = (int)p->library_bytes;
  remove(path), remove(dir);
  return failed ? NVRTC_ERROR_COMPILATION : NVRTC_SUCCESS;
}

static nvrtcResult get_image(nvrtcProgram p, int is_ptx, char *to) {
  p->image.is_ptx = is_ptx;
  memcpy(mempcpy(to, &p->image, sizeof p->image), p->library, p->library_bytes);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram p, size_t *size) { return *size = p->log_bytes + 1, NVRTC_SUCCESS; }
nvrtcResult nvrtcGetProgramLog(nvrtcProgram p, char *to) { return strcpy(to, p->log ?: ""), NVRTC_SUCCESS; }
nvrtcResult nvrtcGetPTXSize(nvrtcProgram p, size_t *size) { return *size = sizeof p->image + p->library_bytes, NVRTC_SUCCESS; }
nvrtcResult nvrtcGetPTX(nvrtcProgram p, char *to) { return get_image(p, 1, to); }
nvrtcResult nvrtcGetCUBINSize(nvrtcProgram p, size_t *size) { return p->is_virtual ? *size = 0, NVRTC_SUCCESS : nvrtcGetPTXSize(p, size); }
nvrtcResult nvrtcGetCUBIN(nvrtcProgram p, char *to) { return p->is_virtual ? NVRTC_SUCCESS : get_image(p, 0, to); }
