/* Matrix products through cuBLASLt. */

/* What cuBLAS's manual recommends for Hopper, which needs the most. */
#define WORKSPACE_BYTES (32 << 20)

/* A queue keeps this many plans, the most recently used first. That is far more than one run has, so the plans for a
   recording, whose launches have all run before, are there already. */
#define PLANS 1024

struct matmul_plan {
  matmul_plan *next;
  matmul_shape shape;
  lt_operation operation;
  lt_layout left, right, result;
  lt_heuristic choice;
};

static int cublas_status(const gpu *g, const char *doing, unsigned status, char *message) {
  return status ? fail(message, "%s: %s", doing, g->cublasLtGetStatusName(status)) : MODELC_DRIVER_OK;
}

#define CUBLAS(function, ...) cublas_status(g, #function, g->function(__VA_ARGS__), message)

/* Takes the library that the process has already, or else the newest that the system's driver can run. */
static void *find_cublas(const gpu *g) {
  static const char *const names[] = {"libcublasLt.so.13", "libcublasLt.so.12"};
  for (int loaded = 1; loaded >= 0; loaded--) {
    for (int i = g->version < 13000; i < 2; i++) {
      void *library = open_library(names[i], loaded ? RTLD_NOLOAD : 0);
      if (library) return library;
    }
  }
  return NULL;
}

static int open_cublas(gpu *g, char *message) {
  static const symbol symbols[] = {CUBLAS_FUNCTIONS(DEFINE_SYMBOL){NULL, 0}};
  if (g->lt) return MODELC_DRIVER_OK;
  if (!g->cublas && !(g->cublas = find_cublas(g))) {
    return fail(message, "the model needs cuBLASLt: install CUDA 12 or 13, or the Python package nvidia-cublas-cu12, "
                         "and put the library's folder on LD_LIBRARY_PATH (%s)", dlerror());
  }
  TRY(bind_symbols(g, g->cublas, symbols, "cuBLASLt of CUDA 12 or 13", message));
  lt_handle handle;
  TRY(CUBLAS(cublasLtCreate, &handle));
  g->lt = handle;
  return MODELC_DRIVER_OK;
}

static void free_plans(const gpu *g, matmul_plan *first) {
  for (matmul_plan *p = first, *next; p; p = next) {
    if (p->operation) g->cublasLtMatmulDescDestroy(p->operation);
    if (p->left) g->cublasLtMatrixLayoutDestroy(p->left);
    if (p->right) g->cublasLtMatrixLayoutDestroy(p->right);
    if (p->result) g->cublasLtMatrixLayoutDestroy(p->result);
    next = p->next;
    free(p);
  }
}

/* cuBLASLt is column-major, so it sees the transpose of each matrix, and computes result' = right' left'. */
static int describe_matrix(const gpu *g, lt_layout *layout, int64_t type, int64_t rows, int64_t columns, char *message) {
  static const unsigned types[] = {[TYPE_F32] = CUDA_R_32F, [TYPE_F16] = CUDA_R_16F, [TYPE_BF16] = CUDA_R_16BF};
  return CUBLAS(cublasLtMatrixLayoutCreate, layout, types[type], (uint64_t)columns, (uint64_t)rows, columns);
}

static int set_bias(const gpu *g, const matmul_plan *p, const void *bias, char *message) {
  return CUBLAS(cublasLtMatmulDescSetAttribute, p->operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, &bias, sizeof bias);
}

/* Takes the heuristic's first choice. Timing the candidates would let results differ from one process to the next. */
static int choose_algorithm(const gpu *g, matmul_plan *p, lt_preference preference, char *message) {
  const uint64_t workspace = WORKSPACE_BYTES;
  const uint32_t alignment = MODELC_DRIVER_ALIGNMENT, in_f32 = CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
  TRY(CUBLAS(cublasLtMatmulPreferenceSetAttribute, preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &workspace, sizeof workspace));
  TRY(CUBLAS(cublasLtMatmulPreferenceSetAttribute, preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, &in_f32, sizeof in_f32));
  for (unsigned matrix = CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES; matrix <= CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES; matrix++) {
    TRY(CUBLAS(cublasLtMatmulPreferenceSetAttribute, preference, matrix, &alignment, sizeof alignment));
  }
  int found;
  TRY(CUBLAS(cublasLtMatmulAlgoGetHeuristic, g->lt, p->operation, p->right, p->left, p->result, p->result, preference, 1, &p->choice, &found));
  if (found) return MODELC_DRIVER_OK;
  return fail(message, "cuBLASLt has no algorithm for a product of %" PRId64 "x%" PRId64 " by %" PRId64 "x%" PRId64, p->shape.m,
              p->shape.k, p->shape.k, p->shape.n);
}

static int make_plan(const gpu *g, matmul_plan *p, const void *bias, char *message) {
  const matmul_shape s = p->shape;
  const int32_t transpose = s.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
  const uint32_t epilogue = CUBLASLT_EPILOGUE_BIAS;
  /* Unlike its FAST variants, CUBLAS_COMPUTE_32F rounds no operand to TF32. */
  TRY(CUBLAS(cublasLtMatmulDescCreate, &p->operation, CUBLAS_COMPUTE_32F, CUDA_R_32F));
  TRY(CUBLAS(cublasLtMatmulDescSetAttribute, p->operation, CUBLASLT_MATMUL_DESC_TRANSA, &transpose, sizeof transpose));
  TRY(CUBLAS(cublasLtMatmulDescSetAttribute, p->operation, CUBLASLT_MATMUL_DESC_EPILOGUE, &epilogue, sizeof epilogue));
  /* The heuristic reads only the alignment of this pointer, and the plan must suit the worst. */
  TRY(set_bias(g, p, (const void *)((uintptr_t)bias | MODELC_DRIVER_ALIGNMENT), message));
  TRY(describe_matrix(g, &p->left, s.in, s.m, s.k, message));
  TRY(describe_matrix(g, &p->right, s.in, s.transposed ? s.n : s.k, s.transposed ? s.k : s.n, message));
  TRY(describe_matrix(g, &p->result, s.out, s.m, s.n, message));
  lt_preference preference;
  TRY(CUBLAS(cublasLtMatmulPreferenceCreate, &preference));
  int status = choose_algorithm(g, p, preference, message);
  g->cublasLtMatmulPreferenceDestroy(preference);
  return status;
}

/* Puts the plan for v first among the queue's. */
static int find_plan(queue *q, const matmul_values *v, char *message) {
  matmul_plan **link = &q->plans, *p;
  for (int count = 1; (p = *link) && memcmp(&p->shape, &v->shape, sizeof v->shape); count++) {
    if (count < PLANS) {
      link = &p->next;
    } else {
      free_plans(q->gpu, p);
      *link = NULL;
    }
  }
  if (p) {
    *link = p->next;
  } else {
    if (!(p = calloc(1, sizeof *p))) return fail(message, "out of memory");
    p->shape = v->shape;
    int status = make_plan(q->gpu, p, pointer(v->bias), message);
    if (status) {
      free_plans(q->gpu, p);
      return status;
    }
  }
  p->next = q->plans;
  q->plans = p;
  return MODELC_DRIVER_OK;
}

static int matmul(queue *q, const matmul_values *v, char *message) {
  const gpu *g = q->gpu;
  const float one = 1, zero = 0;
  if (v->shape.m == 0 || v->shape.n == 0) return MODELC_DRIVER_OK;
  if (!q->workspace) TRY(take_memory(g, WORKSPACE_BYTES, &q->workspace, message));
  TRY(find_plan(q, v, message));
  const matmul_plan *p = q->plans;
  TRY(set_bias(g, p, pointer(v->bias), message));
  return CUBLAS(cublasLtMatmul, g->lt, p->operation, &one, pointer(v->right), p->right, pointer(v->left), p->left, &zero,
                pointer(v->result), p->result, pointer(v->result), p->result, &p->choice.algo, q->workspace, WORKSPACE_BYTES,
                target(q));
}
