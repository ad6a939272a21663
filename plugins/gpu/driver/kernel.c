/* Loading a compiled partition, and carrying out its steps. */

typedef struct {
  const char *blob;
  const blob_step *steps;
  int64_t step_count;
  CUmodule module;
  bool overlaps; /* its functions wait for the launch before them by themselves, so they may start early */
  CUfunction functions[]; /* of each step that is a launch */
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

static int load_module(gpu *g, kernel *k, char *message) {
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
  for (int64_t i = 0; i < k->step_count; i++) {
    const blob_step *s = &k->steps[i];
    if (s->kind == STEP_MATMUL) {
      TRY(open_cublas(g, message));
      continue;
    }
    TRY(CUDA(cuModuleGetFunction, &k->functions[i], module, k->blob + s->name));
    if (s->shared == 0) continue;
    char doing[96];
    snprintf(doing, sizeof doing, "cuFuncSetAttribute for %" PRId64 " bytes of shared memory on sm_%d", s->shared, g->arch);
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
  const blob_list steps = ((const blob_header *)code)->steps;
  kernel *k = calloc(1, sizeof *k + (size_t)steps.count * sizeof *k->functions);
  if (!k) return fail(message, "out of memory");
  k->blob = code;
  k->steps = (const void *)(k->blob + steps.offset);
  k->step_count = steps.count;
  int status = enter(device, message);
  if (!status) status = leave(device, load_module(device, k, message), message);
  if (status) unload(device, k);
  else *handle = k;
  return status;
}

/* Runs a step's program, and returns false if a number overflows. */
static bool evaluate(const kernel *k, const blob_step *s, const modelc_launch *l, int64_t *stack) {
  const blob_instruction *first = (const void *)(k->blob + s->program.offset);
  for (const blob_instruction *i = first; i < first + s->program.count; i++) {
    int64_t a = 0, b = 0, r;
    if (i->op >= OP_ADD && i->op <= OP_MAX) b = *--stack, a = *--stack;
    switch (i->op) {
    case OP_ADD: if (__builtin_add_overflow(a, b, &r)) return false; break;
    case OP_MUL: if (__builtin_mul_overflow(a, b, &r)) return false; break;
    case OP_DIV: r = b == 0 ? 0 : a / b - (a % b != 0 && (a < 0) != (b < 0)); break;
    case OP_MIN: r = a < b ? a : b; break;
    case OP_MAX: r = a > b ? a : b; break;
    case OP_SIZE: r = l->sizes[i->argument]; break;
    case OP_OPERAND: r = (intptr_t)l->operands[i->argument]; break;
    case OP_SCRATCH: r = (intptr_t)l->scratch; break;
    default: r = i->argument;
    }
    *stack++ = r;
  }
  return true;
}

static int launch_function(queue *q, const kernel *k, int64_t step, int64_t blocks, const modelc_launch *l, char *message) {
  const gpu *g = q->gpu;
  if (blocks <= 0) return MODELC_DRIVER_OK;
  if (blocks > INT32_MAX) return fail(message, "the inputs are too large: a kernel would need %" PRId64 " blocks, and a grid has at most 2^31-1", blocks);
  const void *parameters[l->operand_count + 2 + l->size_count], **p = parameters;
  for (int64_t i = 0; i < l->operand_count; i++) *p++ = &l->operands[i];
  *p++ = &l->scratch;
  *p++ = &q->bad_index;
  for (int64_t i = 0; i < l->size_count; i++) *p++ = &l->sizes[i];
  launch_attribute overlap;
  memset(&overlap, 0, sizeof overlap);
  overlap.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
  overlap.value.programmaticStreamSerializationAllowed = 1;
  const blob_step *s = &k->steps[step];
  launch_config config = {(unsigned)blocks, 1, 1, (unsigned)s->threads, 1, 1, (unsigned)s->shared, target(q), &overlap, k->overlaps};
  return CUDA(cuLaunchKernelEx, &config, k->functions[step], (void **)(uintptr_t)parameters, NULL);
}

static int launch_steps(queue *q, const kernel *k, const modelc_launch *l, char *message) {
  for (int64_t i = 0; i < k->step_count; i++) {
    int64_t stack[k->steps[i].depth];
    if (!evaluate(k, &k->steps[i], l, stack)) return fail(message, "the inputs are too large: a kernel's size overflows");
    if (k->steps[i].kind == STEP_LAUNCH) {
      TRY(launch_function(q, k, i, stack[0], l, message));
    } else {
      matmul_values values;
      TRY(matmul(q, memcpy(&values, stack, sizeof values), message));
    }
  }
  return MODELC_DRIVER_OK;
}

static int launch(void *handle, void *loaded, const modelc_launch *l, char *message) {
  queue *q = handle;
  TRY(enter(q->gpu, message));
  return leave(q->gpu, launch_steps(q, loaded, l, message), message);
}
