// CPU versions of the functions in which generated kernels wrap PTX instructions. They follow the PTX manual.

alignas(1024) static unsigned char standin_shared[STANDIN_MAX_SHARED + STANDIN_SHARED_MARGIN];

static inline char *shared_memory() { return (char *)standin_shared; }

static inline unsigned shared_address(const void *p) {
  unsigned long offset = (const unsigned char *)p - standin_shared;
  if (offset >= standin->shared || offset % 16) standin->trap("an address is not that of 16 bytes of shared memory");
  return offset;
}

static inline void grid_wait() { standin->waited = STANDIN_ARCH >= 90; }
static inline void grid_release() {}

static inline float widen_f16(unsigned short h) { return standin_from_f16(h); }
static inline unsigned pack_f16(float low, float high) { return standin_to_f16(low) | (unsigned)standin_to_f16(high) << 16; }
static inline unsigned pack_bf16(float low, float high) { return standin_to_bf16(low) | (unsigned)standin_to_bf16(high) << 16; }

// One thread's asynchronous operations, in groups. Each takes effect as late as it may: when it is waited for.
template <class Operation> struct standin_pending {
  static constexpr unsigned capacity = 256;
  unsigned first, end, groups;
  struct {
    unsigned group;
    Operation operation;
  } items[capacity];

  void add(Operation operation) {
    if (end - first == capacity) standin->trap("too many operations are pending");
    items[end++ % capacity] = {groups, operation};
  }
  void wait(unsigned allowed) {
    while (first != end && items[first % capacity].group + allowed < groups) items[first++ % capacity].operation();
  }
};

// cp.async. Its destination holds NaNs until it completes.
struct standin_copy {
  void *to;
  const void *from;
  void operator()() const { from ? __builtin_memcpy(to, from, 16) : __builtin_memset(to, 0, 16); }
};

// wgmma.mma_async, with both matrices in shared memory, their depth along rows of 128 swizzled bytes.
struct standin_group_product {
  float *sums;
  int columns;
  float (*widen)(unsigned short);
  unsigned long long a, b, seen;

  static const unsigned short *chunk(unsigned long long matrix, unsigned row, unsigned half) {
    unsigned address = (matrix & 0x3fff) * 16 + row / 8 * (matrix >> 32 & 0x3fff) * 16 + row % 8 * 128 + half * 16;
    return (const unsigned short *)(standin_shared + shared_address(standin_shared + (address ^ (address >> 7 & 7) << 4)));
  }
  static unsigned row(int i) { return threadIdx.x / 32 % 4 * 16 + standin_lane() / 4 + 8 * i; }
  static unsigned column(int j) { return j / 2 * 8 + standin_lane() % 4 * 2 + j % 2; }

  // A digest of the operands that this thread's sums depend on.
  unsigned long long digest() const {
    unsigned long long sum = 0;
    for (int i = -2; i < columns / 4; i++) {
      for (int half = 0; half < 2; half++) {
        auto words = (const unsigned long long *)(i < 0 ? chunk(a, row(i + 2), half) : chunk(b, column(i), half));
        sum = (sum * 31 + words[0]) * 31 + words[1];
      }
    }
    return sum;
  }
  void operator()() const {
    if (digest() != seen) standin->trap("shared memory changed while a warpgroup product was reading it");
    for (int half = 0; half < 2; half++) {
      float left[2][8];
      for (int i = 0; i < 16; i++) left[i / 8][i % 8] = widen(chunk(a, row(i / 8), half)[i % 8]);
      for (int j = 0; j < columns / 4; j++) {
        const unsigned short *right = chunk(b, column(j), half);
        for (int k = 0; k < 8; k++) {
          float x = widen(right[k]);
          for (int i = 0; i < 2; i++) sums[j / 2 * 4 + 2 * i + j % 2] += left[i][k] * x;
        }
      }
    }
  }
};

static standin_pending<standin_copy> standin_copies[1024];
static standin_pending<standin_group_product> standin_products[1024];

static inline void standin_begin_thread() {
  standin_copies[threadIdx.x].first = standin_copies[threadIdx.x].end = 0;
  standin_products[threadIdx.x].first = standin_products[threadIdx.x].end = 0;
}

__attribute__((noinline)) static void copy_async(void *to, const void *from, bool valid) {
  if (valid && (unsigned long)from % 16) standin->trap("an asynchronous copy has a misaligned source");
  __builtin_memset(standin_shared + shared_address(to), 0xff, 16);
  standin_copies[threadIdx.x].add({to, valid ? from : nullptr});
}
static inline void copy_commit() { standin_copies[threadIdx.x].groups++; }
template <int N> static inline void copy_wait() { standin_copies[threadIdx.x].wait(N); }

// ldmatrix: lanes 8i to 8i+7 give the rows of matrix i, and each lane gets two neighbouring elements of each matrix.
static void standin_load_matrices(unsigned *r, const void *row, bool transposed) {
  struct line {
    unsigned short x[8];
  };
  standin_lanes<line> rows(*(const line *)(standin_shared + shared_address(row)));
  unsigned major = standin_lane() / 4, minor = standin_lane() % 4 * 2;
  for (int i = 0; i < 4; i++) {
    auto element = [&](unsigned m) -> unsigned { return transposed ? rows[8 * i + m].x[major] : rows[8 * i + major].x[m]; };
    r[i] = element(minor) | element(minor + 1) << 16;
  }
}
static inline void load_matrices(unsigned *r, const void *row) { standin_load_matrices(r, row, false); }
static inline void load_matrices_transposed(unsigned *r, const void *row) { standin_load_matrices(r, row, true); }

// mma.m16n8k16: lane 4g+t holds depths 2t, 2t+1, 2t+8 and 2t+9 of rows g and g+8 of A and of column g of B,
// and the sums of those rows in columns 2t and 2t+1.
static void standin_mma(float *c, const unsigned *a, unsigned b0, unsigned b1, float (*widen)(unsigned short)) {
  struct fragments {
    float a[2][4], b[4];
  } mine;
  for (int k = 0; k < 4; k++) {
    for (int i = 0; i < 2; i++) mine.a[i][k] = widen(a[k / 2 * 2 + i] >> k % 2 * 16);
    mine.b[k] = widen((k < 2 ? b0 : b1) >> k % 2 * 16);
  }
  standin_lanes<fragments> all(mine);
  unsigned g = standin_lane() / 4, t = standin_lane() % 4;
  for (int i = 0; i < 4; i++) {
    for (int k = 0; k < 16; k++) c[i] += all[4 * g + k / 4].a[i / 2][k % 4] * all[4 * (2 * t + i % 2) + k / 4].b[k % 4];
  }
}
static inline void mma_f16(float *c, const unsigned *a, unsigned b0, unsigned b1) { standin_mma(c, a, b0, b1, standin_from_f16); }
static inline void mma_bf16(float *c, const unsigned *a, unsigned b0, unsigned b1) { standin_mma(c, a, b0, b1, standin_from_bf16); }

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define WARPGROUPS
static inline void group_publish() {}
static inline void group_begin() { __syncwarp(); }
static inline void group_commit() { standin_products[threadIdx.x].groups++; }
template <int N> static inline void group_wait() { standin_products[threadIdx.x].wait(N), __syncwarp(); }
static inline void group_settle(float &) {}
static inline unsigned long long group_matrix(const void *p, int chunks) { return (shared_address(p) / 16 + chunks + (1 << 16)) | 64ull << 32 | 1ull << 62; }

// compile.sh writes one of these for each width and type that a kernel uses.
#define STANDIN_GROUP_PRODUCT(name, columns, type)                              \
  static void name(float *sums, unsigned long long a, unsigned long long b) {   \
    standin_group_product product = {sums, columns, standin_from_##type, a, b}; \
    product.seen = product.digest();                                            \
    standin_products[threadIdx.x].add(product);                                 \
  }
#else
#define STANDIN_GROUP_PRODUCT(name, columns, type)
#endif
