/* What a kernel that was compiled for the CPU shares with the stand-in for libcuda. It is both C and C++. */

typedef struct {
  unsigned x, y, z;
} standin_index;

#define STANDIN_LANE_BYTES 64
#define STANDIN_MAX_SHARED (227 << 10) /* as on Hopper */
#define STANDIN_SHARED_MARGIN 4096       /* bytes after it that are checked for overruns */
#define STANDIN_MAX_PARAMETERS 512

/* What each lane of a warp gave to an exchange. */
typedef struct {
  unsigned char lane[32][STANDIN_LANE_BYTES];
} standin_warp;

typedef struct {
  standin_index thread, block;
  unsigned shared; /* bytes */
  int waited; /* the kernel has waited for the launch before it */
  /* Waits for all threads of the block that have not returned. */
  void (*barrier)(void);
  /* Waits for the lanes of mask. The result lasts until the caller's next exchange. */
  const standin_warp *(*exchange)(unsigned mask, const void *mine, unsigned bytes);
  void (*trap)(const char *why);
} standin_machine;

/* A kernel NAME exports a function standin_NAME that fills this in. Every parameter has 8 bytes. */
typedef struct {
  void (*run)(const long long *parameters); /* one thread */
  int count;
  unsigned char is_pointer[STANDIN_MAX_PARAMETERS];
  unsigned char *shared;
} standin_kernel;

/* What the stand-in for NVRTC puts before a shared library to make a cubin or PTX. */
typedef struct {
  char magic[8];
  int arch, is_specific, is_ptx, bytes; /* sm_90a is specific */
} standin_image;

#define STANDIN_MAGIC "standin"

static inline float standin_from_bf16(unsigned short h) {
  unsigned bits = (unsigned)h << 16;
  float x;
  __builtin_memcpy(&x, &bits, 4);
  return x;
}

static inline unsigned short standin_to_bf16(float x) {
  unsigned bits;
  __builtin_memcpy(&bits, &x, 4);
  return x != x ? 0x7fff : (unsigned short)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

static inline float standin_from_f16(unsigned short h) {
  unsigned bits = (h & 0x7fffu) << 13 | ((h & 0x7c00) == 0x7c00 ? 0x7f800000 : 0);
  float x;
  __builtin_memcpy(&x, &bits, 4);
  return x * (h >> 15 ? -0x1p112f : 0x1p112f);
}

static inline unsigned short standin_to_f16(double x) {
  if (x != x) return 0x7fff;
  int sign = __builtin_signbit(x) ? 0x8000 : 0;
  if ((x = __builtin_fabs(x)) >= 65520) return (unsigned short)(sign | 0x7c00);
  int exponent = x < 0x1p-14 ? -14 : __builtin_ilogb(x);
  return (unsigned short)(sign | (((exponent + 14) << 10) + (int)__builtin_rint(__builtin_ldexp(x, 10 - exponent))));
}
