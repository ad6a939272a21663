/* A stand-in for cuBLASLt: column-major products with a bias, summed in float. */
#include <cublasLt.h>

#include "standin.h"

#define LT_CALL CALL; MAY_FAIL(CUBLAS_STATUS_INTERNAL_ERROR)

typedef struct {
  cudaDataType type;
  int64_t rows, columns, stride;
} layout;

typedef struct {
  int32_t transpose;
  uint32_t epilogue;
  const void *bias;
} operation;

typedef struct {
  uint64_t workspace;
  uint32_t schemes, alignments[4];
} preference;

/* An algorithm is tied to what it was chosen for. */
typedef struct {
  int64_t m, n, k;
  uint64_t workspace;
  uint32_t alignments[5]; /* of A, B, C, D and the bias */
} algorithm;

typedef struct {
  operation op;
  layout a, b, d;
  const void *left, *right;
  void *result;
} product;

const char *cublasLtGetStatusName(cublasStatus_t status) { return status == CUBLAS_STATUS_INTERNAL_ERROR ? "CUBLAS_STATUS_INTERNAL_ERROR" : "?"; }

cublasStatus_t cublasLtCreate(cublasLtHandle_t *handle) {
  LT_CALL;
  return *handle = new_object("cuBLASLt handle", 1), CUBLAS_STATUS_SUCCESS;
}

#define DESTROY(function, type) cublasStatus_t function(type object) { CALL; return free_object(object), CUBLAS_STATUS_SUCCESS; }
DESTROY(cublasLtDestroy, cublasLtHandle_t)
DESTROY(cublasLtMatmulDescDestroy, cublasLtMatmulDesc_t)
DESTROY(cublasLtMatrixLayoutDestroy, cublasLtMatrixLayout_t)
DESTROY(cublasLtMatmulPreferenceDestroy, cublasLtMatmulPreference_t)

#define CREATE(type, ...) memcpy(new_object("cuBLASLt " #type, sizeof(type)), &(type){__VA_ARGS__}, sizeof(type))

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *op, cublasComputeType_t compute, cudaDataType_t scale) {
  LT_CALL;
  REQUIRE(compute == CUBLAS_COMPUTE_32F && scale == CUDA_R_32F, "a product is not summed in true float");
  return *op = CREATE(operation, CUBLAS_OP_N, CUBLASLT_EPILOGUE_DEFAULT), CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *l, cudaDataType type, uint64_t rows, uint64_t columns, int64_t stride) {
  LT_CALL;
  REQUIRE(rows && columns && stride >= (int64_t)rows, "a matrix is empty, or its columns overlap");
  return *l = CREATE(layout, type, rows, columns, stride), CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *p) {
  LT_CALL;
  return *p = CREATE(preference, 0, CUBLASLT_REDUCTION_SCHEME_MASK, {256, 256, 256, 256}), CUBLAS_STATUS_SUCCESS;
}

#define ATTRIBUTE(name, field)                                       \
  if (attribute == name) {                                           \
    REQUIRE(bytes == sizeof(field), #name " has the wrong size");    \
    return memcpy(&(field), value, bytes), CUBLAS_STATUS_SUCCESS;    \
  }

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t handle, cublasLtMatmulDescAttributes_t attribute, const void *value, size_t bytes) {
  LT_CALL;
  operation *op = (operation *)handle;
  ATTRIBUTE(CUBLASLT_MATMUL_DESC_TRANSA, op->transpose)
  ATTRIBUTE(CUBLASLT_MATMUL_DESC_EPILOGUE, op->epilogue)
  ATTRIBUTE(CUBLASLT_MATMUL_DESC_BIAS_POINTER, op->bias)
  misuse("a product has the unknown attribute %d", attribute);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t handle, cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void *value, size_t bytes) {
  LT_CALL;
  preference *p = (preference *)handle;
  ATTRIBUTE(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, p->workspace)
  ATTRIBUTE(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, p->schemes)
  ATTRIBUTE(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, p->alignments[0])
  ATTRIBUTE(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, p->alignments[1])
  ATTRIBUTE(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, p->alignments[2])
  ATTRIBUTE(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, p->alignments[3])
  misuse("a preference has the unknown attribute %d", attribute);
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t description, cublasLtMatrixLayout_t A,
                                              cublasLtMatrixLayout_t B, cublasLtMatrixLayout_t C, cublasLtMatrixLayout_t D,
                                              cublasLtMatmulPreference_t wishes, int wanted, cublasLtMatmulHeuristicResult_t results[], int *found) {
  LT_CALL;
  outside_capture(__func__);
  const operation *op = (operation *)description;
  const preference *p = (preference *)wishes;
  const layout *a = (layout *)A, *b = (layout *)B, *d = (layout *)D;
  REQUIRE(!(p->schemes & ~CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE), "partial sums may be rounded to the result's type");
  REQUIRE(a->type == b->type && (d->type == a->type || d->type == CUDA_R_32F), "cuBLASLt has no product of these types");
  REQUIRE((op->transpose ? a->columns : a->rows) == d->rows && (op->transpose ? a->rows : a->columns) == b->rows && b->columns == d->columns,
          "the shapes of a product do not fit");
  uintptr_t bias = (uintptr_t)op->bias | 256;
  algorithm chosen = {d->rows, d->columns, b->rows, p->workspace, {[4] = bias & -bias}};
  memcpy(chosen.alignments, p->alignments, sizeof p->alignments);
  results[0] = (cublasLtMatmulHeuristicResult_t){.workspaceSize = p->workspace};
  memcpy(&results[0].algo, &chosen, sizeof chosen);
  return *found = 1, CUBLAS_STATUS_SUCCESS;
}

static size_t element_bytes(cudaDataType type) { return type == CUDA_R_32F ? 4 : 2; }

static float get(const void *data, cudaDataType type, int64_t i) {
  if (type == CUDA_R_32F) return ((const float *)data)[i];
  return (type == CUDA_R_16F ? standin_from_f16 : standin_from_bf16)(((const unsigned short *)data)[i]);
}

static void run_product(const void *data) {
  const product *p = data;
  for (int64_t j = 0; j < p->d.columns; j++) {
    for (int64_t i = 0; i < p->d.rows; i++) {
      float sum = 0;
      for (int64_t k = 0; k < p->b.rows; k++) {
        sum += get(p->left, p->a.type, p->op.transpose ? k + i * p->a.stride : i + k * p->a.stride) * get(p->right, p->b.type, k + j * p->b.stride);
      }
      sum += get(p->op.bias, p->d.type, i);
      int64_t at = i + j * p->d.stride;
      if (p->d.type == CUDA_R_32F) ((float *)p->result)[at] = sum;
      else ((unsigned short *)p->result)[at] = p->d.type == CUDA_R_16F ? standin_to_f16(sum) : standin_to_bf16(sum);
    }
  }
}

static bool holds(const void *data, const layout *l, uint32_t alignment) {
  return (uintptr_t)data % alignment == 0 && on_device(data, l->stride * l->columns * element_bytes(l->type));
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t op, const void *alpha, const void *A, cublasLtMatrixLayout_t a,
                              const void *B, cublasLtMatrixLayout_t b, const void *beta, const void *C, cublasLtMatrixLayout_t c, void *D,
                              cublasLtMatrixLayout_t d, const cublasLtMatmulAlgo_t *chosen, void *workspace, size_t bytes, cudaStream_t stream) {
  LT_CALL;
  product p = {*(operation *)op, *(layout *)a, *(layout *)b, *(layout *)d, A, B, D};
  const algorithm *algo = (const algorithm *)chosen;
  REQUIRE(*(const float *)alpha == 1 && *(const float *)beta == 0 && p.op.epilogue == CUBLASLT_EPILOGUE_BIAS, "the stand-in has no such product");
  REQUIRE(algo->m == p.d.rows && algo->n == p.d.columns && algo->k == p.b.rows, "the algorithm was chosen for another shape");
  REQUIRE(bytes >= algo->workspace && on_device(workspace, bytes), "the workspace is too small");
  REQUIRE(holds(A, &p.a, algo->alignments[0]) && holds(B, &p.b, algo->alignments[1]) && holds(D, &p.d, algo->alignments[3]) &&
              holds(p.op.bias, &(layout){p.d.type, p.d.rows, 1, p.d.rows}, algo->alignments[4]),
          "an operand of a product is misaligned, or is not all in device memory");
  enqueue(stream, run_product, &p, sizeof p);
  return CUBLAS_STATUS_SUCCESS;
}
