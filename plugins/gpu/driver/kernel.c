/* Loading a compiled partition, and launching its functions. */

typedef struct {
  const char *blob;
  const blob_launch *launches;
  int64_t launch_count;
  CUmodule module;
  bool overlaps; /* its functions wait for the launch before them by themselves, so they may start early */
  CUfunction functions[]; /* of each launch */
} kernel;

/* Machine code runs on later GPUs of its own major version, and the system's driver compiles PTX for any later one.
   The newest machine code that fits is best, and then the newest PTX. */
static const blob_image *choose_image(const gpu *g, const blob_image *images, int64_t count) {
  const blob_image *best = NULL;
  for (const blob_image *i = images; i < images + count; i++) {
    bool fits = i->arch <= g->arch && (i->is_ptx || i->arch / 10 == g->arch / 10);
    if (fits && (!best || best->is_ptx || !i->is_ptx)) best = i;
  }
  return best;
}

static int load_module(const gpu *g, kernel *k, char *message) {
  const blob_header *header = (const void *)k->blob;
  const blob_image *images = (const void *)(k->blob + header->images.offset);
  const blob_image *image = choose_image(g, images, header->images.count);
  if (!image) {
    return fail(message, "the model has no code for this GPU, which is sm_%d: it needs sm_%" PRId64 " or later; "
                         "see the build's --target", g->arch, images[0].arch);
  }
  /* Code for an older GPU does not wait, and graphs capture such launches from CUDA 12.3 on. */
  k->overlaps = image->arch >= 90 && g->version >= 12030;
  CUmodule module;
  TRY(CUDA(cuModuleLoadData, &module, k->blob + image->offset));
  k->module = module;
  for (int64_t i = 0; i < k->launch_count; i++) {
    const blob_launch *s = &k->launches[i];
    TRY(CUDA(cuModuleGetFunction, &k->functions[i], module, k->blob + s->name));
    if (s->shared == 0) continue;
    char doing[160];
    snprintf(doing, sizeof doing, "a kernel needs %" PRId64 " bytes of shared memory; if this GPU has less, add sm_%d to the "
                                  "build's --target: cuFuncSetAttribute", s->shared, g->arch);
    unsigned allowed = g->cuFuncSetAttribute(k->functions[i], CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, (int)s->shared);
    TRY(cuda_status(g, doing, allowed, message));
  }
  return MODELC_DRIVER_OK;
}

static void unload(void *device, void *handle) {
  const gpu *g = device;
  kernel *k = handle;
  if (k->module) CLEAN_UP(g, g->cuModuleUnload(k->module));
  free(k);
}

static int load(void *device, const void *code, size_t bytes, void **handle, char *message) {
  (void)bytes; /* the blob comes from the plugin that this driver came from */
  const blob_list launches = ((const blob_header *)code)->launches;
  kernel *k = calloc(1, sizeof *k + (size_t)launches.count * sizeof *k->functions);
  if (!k) return fail(message, "out of memory");
  k->blob = code;
  k->launches = (const void *)(k->blob + launches.offset);
  k->launch_count = launches.count;
  int status = enter(device, message);
  if (!status) status = leave(device, load_module(device, k, message), message);
  if (status) unload(device, k);
  else *handle = k;
  return status;
}

/* Returns false if a number overflows. */
static bool evaluate(const kernel *k, int64_t offset, const int64_t *sizes, int64_t *result) {
  const blob_expression *e = (const void *)(k->blob + offset);
  int64_t a = e->a, b = 0;
  if (e->op >= OP_ADD && e->op <= OP_MAX && !(evaluate(k, e->a, sizes, &a) && evaluate(k, e->b, sizes, &b))) return false;
  switch (e->op) {
  case OP_ADD: return !__builtin_add_overflow(a, b, result);
  case OP_MUL: return !__builtin_mul_overflow(a, b, result);
  case OP_DIV: *result = b == 0 ? 0 : a / b - (a % b != 0 && (a < 0) != (b < 0)); break;
  case OP_MIN: *result = a < b ? a : b; break;
  case OP_MAX: *result = a > b ? a : b; break;
  case OP_SIZE: *result = sizes[a]; break;
  default: *result = a;
  }
  return true;
}

static int launch_function(queue *q, const kernel *k, int64_t index, const modelc_launch *l, char *message) {
  const gpu *g = q->gpu;
  const blob_launch *s = &k->launches[index];
  int64_t blocks;
  if (!evaluate(k, s->blocks, l->sizes, &blocks) || blocks > INT32_MAX) {
    return fail(message, "the inputs are too large: a kernel would need more than the 2^31-1 blocks that a grid can have");
  }
  if (blocks <= 0) return MODELC_DRIVER_OK;
  const void *parameters[l->operand_count + 2 + l->size_count], **p = parameters;
  for (int64_t i = 0; i < l->operand_count; i++) *p++ = &l->operands[i];
  *p++ = &l->scratch;
  *p++ = &q->bad_index;
  for (int64_t i = 0; i < l->size_count; i++) *p++ = &l->sizes[i];
  launch_attribute overlap;
  memset(&overlap, 0, sizeof overlap);
  overlap.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
  overlap.value.programmaticStreamSerializationAllowed = 1;
  launch_config config = {(unsigned)blocks, 1, 1, (unsigned)s->threads, 1, 1, (unsigned)s->shared, target(q), &overlap, k->overlaps};
  return CUDA(cuLaunchKernelEx, &config, k->functions[index], (void **)(uintptr_t)parameters, NULL);
}

static int launch(void *handle, void *loaded, const modelc_launch *l, char *message) {
  queue *q = handle;
  const kernel *k = loaded;
  TRY(enter(q->gpu, message));
  int status = MODELC_DRIVER_OK;
  for (int64_t i = 0; i < k->launch_count && !status; i++) status = launch_function(q, k, i, l, message);
  return leave(q->gpu, status, message);
}
