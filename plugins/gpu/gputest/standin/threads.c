/* Running a grid. Blocks run one after another, and each thread of a block is a fiber.

   The order is the worst that a GPU could choose: a warp runs as far as it can before the next one starts, and so
   does a lane. Every other block takes them backwards. So a missing barrier shows as a wrong answer. */
#undef _FORTIFY_SOURCE /* whose _longjmp refuses to change stacks */
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "standin.h"

#define STACK_BYTES (256 << 10)

typedef struct {
  jmp_buf resume; /* swapcontext would make a system call at each switch */
  bool started;
  enum { READY, AT_EXCHANGE, AT_BARRIER, DONE } state;
  unsigned mask, bytes;
  const void *given;
} fiber;

static fiber fibers[1024], *current;
static _Alignas(16) standin_warp warps[32];
static jmp_buf scheduler;
static const grid *running;

static void trap(const char *why) { misuse("%s, block %u, thread %u: %s", running->name, machine.block.x, machine.thread.x, why); }

static void on_signal(int signal) {
  trap(signal == SIGSEGV || signal == SIGBUS ? "an access outside device memory" : "a misaligned access, or an index outside an array");
}

static void yield(int state) {
  current->state = state;
  if (!_setjmp(current->resume)) _longjmp(scheduler, 1);
}

static void barrier(void) { yield(AT_BARRIER); }

static const standin_warp *exchange(unsigned mask, const void *mine, unsigned bytes) {
  if (!(mask >> machine.thread.x % 32 & 1)) trap("a lane is not in its own mask");
  current->mask = mask, current->given = mine, current->bytes = bytes;
  yield(AT_EXCHANGE);
  return &warps[machine.thread.x / 32];
}

standin_machine machine = {.barrier = barrier, .exchange = exchange, .trap = trap};

static void fiber_main(void) {
  for (;; yield(DONE)) running->kernel->run(running->parameters);
}

static void resume(unsigned thread) {
  current = &fibers[thread];
  machine.thread.x = thread;
  if (_setjmp(scheduler)) return;
  if (current->started) _longjmp(current->resume, 1);
  current->started = true;
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = (stack_t){mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 0, STACK_BYTES};
  makecontext(&context, fiber_main, 0);
  setcontext(&context);
}

/* Completes an exchange for which all the lanes of its mask have come or returned, if there is one. */
static bool complete_exchange(fiber *lanes, standin_warp *warp) {
  for (fiber *f = lanes; f < lanes + 32; f++) {
    bool complete = f->state == AT_EXCHANGE;
    for (int i = 0; i < 32 && complete; i++) {
      complete = !(f->mask >> i & 1) || lanes[i].state == DONE || (lanes[i].state == AT_EXCHANGE && lanes[i].mask == f->mask);
    }
    for (int i = 0; i < 32 && complete; i++) {
      if (!(f->mask >> i & 1)) continue;
      if (lanes[i].state == DONE) {
        memset(warp->lane[i], 0xff, f->bytes);
        continue;
      }
      if (lanes[i].bytes != f->bytes) trap("the lanes of a warp are at different instructions");
      memcpy(warp->lane[i], lanes[i].given, f->bytes);
      lanes[i].state = READY;
    }
    if (complete) return true;
  }
  return false;
}

/* Releases the threads at the barrier, and reports whether there were any. */
static bool release_barrier(unsigned threads) {
  bool released = false;
  for (fiber *f = fibers; f < fibers + threads; f++) {
    if (f->state == AT_EXCHANGE) trap("a shuffle waits for a lane that is at a barrier or at another shuffle");
    if (f->state == AT_BARRIER) f->state = READY, released = true;
  }
  return released;
}

static void run_block(unsigned threads, bool backwards) {
  unsigned count = (threads + 31) / 32;
  for (unsigned t = 0; t < 32 * count; t++) fibers[t].state = t < threads ? READY : DONE;
  do {
    for (unsigned i = 0; i < count; i++) {
      unsigned w = backwards ? count - 1 - i : i;
      do {
        for (unsigned lane = 0; lane < 32; lane++) {
          unsigned t = 32 * w + (backwards ? 31 - lane : lane);
          if (fibers[t].state == READY) resume(t);
        }
      } while (complete_exchange(&fibers[32 * w], &warps[w]));
    }
  } while (release_barrier(threads));
}

void run_grid(const void *data) {
  static const int signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGTRAP};
  struct sigaction before[4], ours = {.sa_handler = on_signal, .sa_flags = SA_ONSTACK};
  for (int i = 0; i < 4; i++) sigaction(signals[i], &ours, &before[i]);
  const grid *g = running = data;
  const standin_kernel *k = g->kernel;
  unsigned char *beyond = k->shared + g->shared;
  memset(beyond, 0xff, STANDIN_SHARED_MARGIN);
  machine.shared = g->shared, machine.waited = 0;
  for (unsigned b = g->blocks.x; b-- > 0;) {
    machine.block.x = b;
    memset(k->shared, 0xff, g->shared);
    run_block(g->threads.x, b % 2);
  }
  for (int i = 0; i < STANDIN_SHARED_MARGIN; i++) REQUIRE(beyond[i] == 0xff, "%s overran its shared memory", g->name);
  REQUIRE(!g->overlaps || machine.waited, "%s may start early, and never waits for the launch before it", g->name);
  for (int i = 0; i < 4; i++) sigaction(signals[i], &before[i], NULL);
}
