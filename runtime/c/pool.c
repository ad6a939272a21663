/* Parallel loops, and the threads that run them.

   A loop's caller gives each thread a share of the indices, offers the job to the workers, and starts on its own
   share. A thread that has finished its share takes from the far end of the others'. So no loop waits for a worker
   that is asleep or descheduled before it has begun: the caller does that share and withdraws the offer. */

/* Enough units that stealing evens out the threads to 1%, and few enough that taking them costs nothing. */
#define UNITS_PER_THREAD 128

/* A waiting thread spins for about what it costs to wake one, and then yields to any other that wants its CPU.
   A worker sleeps once it has waited longer than the serial stretches within a run tend to last. */
#define SPIN_NANOSECONDS 50000
#define AWAKE_NANOSECONDS 1000000

/* Takes the first or the last unit of a share. */
static bool take(share *s, bool last, int64_t *unit) {
  uint64_t units = atomic_load_explicit(&s->units, memory_order_relaxed), rest;
  do {
    uint32_t from = (uint32_t)units, to = (uint32_t)(units >> 32);
    if (from == to) return false;
    *unit = last ? to - 1 : from;
    rest = last ? units - (UINT64_C(1) << 32) : units + 1;
  } while (!atomic_compare_exchange_weak_explicit(&s->units, &units, rest, memory_order_relaxed, memory_order_relaxed));
  return true;
}

static int run_tasks(const modelc_call *call, modelc_task *task, int64_t from, int64_t to, int thread) {
  int status = MODELC_KERNEL_OK;
  while (from < to && status == MODELC_KERNEL_OK) status = task(call, from++, thread);
  return status;
}

/* Does one thread's part of a job. When it returns, every unit has been taken. */
static void work(void *arg, int thread) {
  job *j = arg;
  for (int i = 0; i < j->threads; i++) {
    share *s = &j->shares[(thread + i) % j->threads];
    for (int64_t unit; take(s, i > 0, &unit);) {
      int64_t from = unit * j->grain, to = j->count - from < j->grain ? j->count : from + j->grain;
      int status = run_tasks(j->call, j->task, from, to, thread);
      if (status != MODELC_KERNEL_OK) atomic_store_explicit(&j->status, status, memory_order_relaxed);
    }
  }
}

/* A worker goes from IDLE to ASLEEP, from OFFERED to RUNNING and from RUNNING to IDLE. The pool's user makes every
   other change. */
enum { IDLE, ASLEEP, OFFERED, RUNNING, QUIT };

typedef struct {
  _Alignas(APART) atomic_int state;
  job *job; /* read only while RUNNING */
  int number;
  pthread_t thread;
  pthread_mutex_t mutex;
  pthread_cond_t wake;
} worker;

struct pool {
  _Alignas(APART) atomic_bool busy; /* whoever sets it is the pool's user */
  bool started;
  int running; /* how many workers there are */
  int threads, models;
  pool *next;
  worker workers[];
};

typedef struct {
  unsigned spins;
  int64_t since;
} waiter;

/* Passes a moment, and returns roughly how long w has waited. */
static int64_t wait_a_moment(waiter *w) {
  cpu_relax();
  if (++w->spins % 32) return 0;
  int64_t now = nanoseconds();
  if (!w->since) w->since = now;
  if (now - w->since > SPIN_NANOSECONDS) sched_yield();
  return now - w->since;
}

static bool change_state(worker *w, int from, int to) { return atomic_compare_exchange_strong(&w->state, &from, to); }

static void *worker_main(void *arg) {
  worker *w = arg;
  waiter idle = {0, 0};
  for (int state; (state = atomic_load_explicit(&w->state, memory_order_relaxed)) != QUIT;) {
    if (state == OFFERED) {
      if (change_state(w, OFFERED, RUNNING)) {
        work(w->job, w->number);
        atomic_store_explicit(&w->state, IDLE, memory_order_release);
      }
      idle = (waiter){0, 0};
    } else if (wait_a_moment(&idle) > AWAKE_NANOSECONDS) {
      pthread_mutex_lock(&w->mutex);
      change_state(w, IDLE, ASLEEP);
      while (atomic_load(&w->state) == ASLEEP) pthread_cond_wait(&w->wake, &w->mutex);
      pthread_mutex_unlock(&w->mutex);
      idle = (waiter){0, 0};
    }
  }
  return NULL;
}

static void tell(worker *w, int state) {
  if (atomic_exchange(&w->state, state) != ASLEEP) return;
  pthread_mutex_lock(&w->mutex); /* until the worker waits, it holds this */
  pthread_mutex_unlock(&w->mutex);
  pthread_cond_signal(&w->wake);
}

/* Starts as many of the workers as the system allows. They block signals, which are for the program's threads. */
static void start_workers(pool *p) {
  sigset_t all, old;
  sigfillset(&all);
  sigdelset(&all, SIGSEGV);
  sigdelset(&all, SIGBUS);
  sigdelset(&all, SIGILL);
  sigdelset(&all, SIGFPE);
  pthread_sigmask(SIG_BLOCK, &all, &old);
  for (p->started = true; p->running < p->threads - 1; p->running++) {
    worker *w = &p->workers[p->running];
    atomic_init(&w->state, IDLE);
    w->number = p->running + 1;
    w->mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    w->wake = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    if (pthread_create(&w->thread, NULL, worker_main, w)) break;
  }
  pthread_sigmask(SIG_SETMASK, &old, NULL);
}

/* Runs a job, unless another context is using the pool. */
static bool pool_run(pool *p, job *j) {
  if (atomic_exchange_explicit(&p->busy, true, memory_order_acquire)) return false;
  if (!p->started) start_workers(p);
  int helpers = j->threads - 1 < p->running ? j->threads - 1 : p->running;
  for (worker *w = p->workers; w < p->workers + helpers; w++) {
    w->job = j;
    tell(w, OFFERED);
  }
  work(j, 0);
  for (worker *w = p->workers; w < p->workers + helpers; w++) {
    if (atomic_load_explicit(&w->state, memory_order_acquire) == OFFERED && change_state(w, OFFERED, IDLE)) continue;
    for (waiter busy = {0, 0}; atomic_load_explicit(&w->state, memory_order_acquire) == RUNNING;) wait_a_moment(&busy);
  }
  atomic_store_explicit(&p->busy, false, memory_order_release);
  return true;
}

/* The parallel of a modelc_call. */
static int parallel(const modelc_call *call, modelc_task *task, int64_t count) {
  if (count <= 1 || call->threads == 1) return run_tasks(call, task, 0, count, 0);
  modelc_context *c = (modelc_context *)(uintptr_t)call;
  job *j = &c->job;
  j->call = call;
  j->task = task;
  j->count = count;
  j->threads = count < call->threads ? (int)count : call->threads;
  j->grain = (count - 1) / (j->threads * UNITS_PER_THREAD) + 1;
  atomic_store_explicit(&j->status, MODELC_KERNEL_OK, memory_order_relaxed);
  uint64_t units = (uint64_t)((count - 1) / j->grain + 1), from = 0;
  for (int t = 0; t < j->threads; t++) {
    uint64_t to = units * (unsigned)(t + 1) / (unsigned)j->threads;
    atomic_store_explicit(&j->shares[t].units, from | to << 32, memory_order_relaxed);
    from = to;
  }
  const modelc_options *o = &c->model->options;
  if (o->parallel_for) {
    o->parallel_for(o->user, work, j, j->threads);
  } else if (!pool_run(c->model->pool, j)) {
    return run_tasks(call, task, 0, count, 0);
  }
  return atomic_load_explicit(&j->status, memory_order_relaxed);
}

/* Every pool that a model uses. */
static pool *pools;
static pthread_mutex_t pools_mutex = PTHREAD_MUTEX_INITIALIZER;

static void lock_pools(void) { pthread_mutex_lock(&pools_mutex); }
static void unlock_pools(void) { pthread_mutex_unlock(&pools_mutex); }

/* A child process has none of the workers, so its next loop starts new ones. */
static void forget_workers(void) {
  for (pool *p = pools; p; p = p->next) {
    atomic_store(&p->busy, false);
    p->started = false;
    p->running = 0;
  }
  unlock_pools();
}

static void watch_forks(void) { pthread_atfork(lock_pools, unlock_pools, forget_workers); }

/* Returns zeroed memory that shares no cache line with any other. */
static void *allocate_apart(size_t bytes) {
  bytes = (size_t)round_up((int64_t)bytes, APART);
  void *address = aligned_alloc(APART, bytes);
  return address ? memset(address, 0, bytes) : NULL;
}

/* Returns the pool with that many threads, or NULL for lack of memory. */
static pool *join_pool(int threads) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_forks);
  lock_pools();
  pool *p = pools;
  while (p && p->threads != threads) p = p->next;
  if (!p && (p = allocate_apart(sizeof *p + (size_t)(threads - 1) * sizeof(worker)))) {
    p->threads = threads;
    p->next = pools;
    pools = p;
  }
  if (p) p->models++;
  unlock_pools();
  return p;
}

static void leave_pool(pool *p) {
  lock_pools();
  bool last = --p->models == 0;
  pool **link = &pools;
  while (*link != p) link = &(*link)->next;
  if (last) *link = p->next;
  unlock_pools();
  if (!last) return;
  for (int i = 0; i < p->running; i++) tell(&p->workers[i], QUIT);
  for (int i = 0; i < p->running; i++) {
    pthread_join(p->workers[i].thread, NULL);
    pthread_cond_destroy(&p->workers[i].wake);
    pthread_mutex_destroy(&p->workers[i].mutex);
  }
  free(p);
}
