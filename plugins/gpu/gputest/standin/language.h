// The part of CUDA C++ that generated kernels use, for a CPU compiler. Like them it includes no system header.
#include "machine.h"

static standin_machine *standin;

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(n) __attribute__((aligned(n)))

#define threadIdx (standin->thread)
#define blockIdx (standin->block)

#define UNARY(name) extern "C" float name##f(float); extern "C" double name(double);
#define BINARY(name) extern "C" float name##f(float, float); extern "C" double name(double, double);
UNARY(fabs) UNARY(floor) UNARY(ceil) UNARY(rint) UNARY(sqrt) UNARY(exp) UNARY(exp2) UNARY(expm1) UNARY(log) UNARY(log1p)
UNARY(sin) UNARY(cos) UNARY(tanh) UNARY(erf) BINARY(fmod) BINARY(pow) BINARY(atan2) BINARY(fmax)
#undef UNARY
#undef BINARY

template <class To, class From> static inline To standin_bits(From x) {
  To y;
  static_assert(sizeof x == sizeof y);
  __builtin_memcpy(&y, &x, sizeof y);
  return y;
}
static inline float __uint_as_float(unsigned x) { return standin_bits<float>(x); }

static inline void __syncthreads() { standin->barrier(); }
static inline void __syncwarp(unsigned mask = ~0u) { standin->exchange(mask, &mask, 0); }

static inline unsigned standin_lane() { return threadIdx.x % 32; }

// What all lanes of a warp gave, by lane.
template <class T> struct standin_lanes {
  const standin_warp *warp;
  standin_lanes(T mine, unsigned mask = ~0u) : warp(standin->exchange(mask, &mine, sizeof mine)) { static_assert(sizeof mine <= STANDIN_LANE_BYTES); }
  const T &operator[](unsigned lane) const { return *(const T *)warp->lane[lane]; }
};

template <class T> static inline T __shfl_sync(unsigned mask, T x, int from, int width = 32) {
  return standin_lanes<T>(x, mask)[(standin_lane() & -width) | (from & (width - 1))];
}
template <class T> static inline T __shfl_xor_sync(unsigned mask, T x, int flip, int width = 32) {
  unsigned lane = standin_lane(), from = lane ^ flip;
  return standin_lanes<T>(x, mask)[from > (lane | (width - 1)) ? lane : from];
}

#include "instructions.h"

template <class T> constexpr bool standin_is_pointer = false;
template <class T> constexpr bool standin_is_pointer<T *> = true;
template <int...> struct standin_sequence {};
template <int n, int... i> struct standin_count : standin_count<n - 1, n - 1, i...> {};
template <int... i> struct standin_count<0, i...> : standin_sequence<i...> {};

template <class... P, int... i> static inline void standin_call(void (*f)(P...), const long long *p, standin_sequence<i...>) {
  standin_begin_thread();
  f(standin_bits<P>(p[i])...);
}

template <auto f, class... P> static standin_kernel standin_describe(void (*)(P...)) {
  return {[](const long long *p) { standin_call(f, p, standin_count<sizeof...(P)>()); }, sizeof...(P), {standin_is_pointer<P>...},
          standin_shared};
}

#define STANDIN_KERNEL(name)                                                                                              \
  extern "C" __attribute__((visibility("default"))) void standin_##name(standin_machine *machine, standin_kernel *kernel) { \
    standin = machine;                                                                                                    \
    *kernel = standin_describe<name>(name);                                                                               \
  }
