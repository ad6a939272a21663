/* Launching kernels, on the host and on devices. */

static int64_t device_of(const modelc_model *m, const plan_launch *l) { return TABLE(m, plan_kernel, kernels)[l->kernel].device; }

/* Returns a launch's arguments, which last until the next call. */
static modelc_launch arguments(modelc_context *c, const plan_launch *l) {
  const int64_t *words = c->model->words;
  for (int64_t i = 0; i < l->operands.count; i++) c->operands[i] = address_of(c, words[l->operands.first + i]);
  for (int64_t i = 0; i < l->sizes.count; i++) c->launch_sizes[i] = c->values[words[l->sizes.first + i]];
  bool scratch = l->scratch >= 0;
  return (modelc_launch){c->operands, c->launch_sizes, scratch ? address_of(c, l->scratch) : NULL,
                         l->operands.count, l->sizes.count, scratch ? bytes_of(c, l->scratch) : 0};
}

static void expose_launch(const modelc_context *c, const plan_launch *l, bool exposed) {
  if (!GAP) return;
  for (int64_t i = 0; i < l->operands.count; i++) expose_buffer(c, c->model->words[l->operands.first + i], exposed);
  if (l->scratch >= 0) expose_buffer(c, l->scratch, exposed);
  for (int t = 0; t < c->call.threads && c->thread_stride; t++) {
    expose(c->thread_scratch.address + t * c->thread_stride, c->values[l->thread_scratch], exposed);
  }
}

static modelc_status launch_on_host(modelc_context *c, const plan_launch *l) {
  /* All kernels get the same stride, so that each thread's scratch stays in its own cache. */
  int64_t stride = round_up(c->values[l->thread_scratch], APART) + GAP;
  if (stride > c->thread_stride) {
    c->thread_stride = 0; /* if this fails there is none */
    TRY(reserve(c, &c->thread_scratch, MODELC_HOST, stride * c->call.threads));
    c->thread_stride = stride;
  }
  c->call.scratch = arguments(c, l).scratch;
  c->call.thread_scratch = c->thread_scratch.address;
  c->call.thread_stride = c->thread_stride;
  expose_launch(c, l, true);
  int status = c->model->program->kernels[l->kernel].function(&c->call);
  expose_launch(c, l, false);
  if (status == MODELC_KERNEL_OK) return MODELC_OK;
  modelc_status failure = status == MODELC_KERNEL_BAD_INDEX ? bad_index(c->error) : FAIL(c->error, MODELC_ERROR_KERNEL, "a kernel failed");
  say(c->error, " (in launch %td)", l - c->model->launches);
  return failure;
}

/* Queues count launches, all on device d. */
static modelc_status queue_launches(modelc_context *c, int64_t d, const plan_launch *first, int64_t count) {
  for (const plan_launch *l = first; l < first + count; l++) {
    modelc_launch args = arguments(c, l);
    DRIVE(c->model, d, c->error, launch, c->lanes[d].queue, c->model->kernels[l->kernel], &args);
  }
  return MODELC_OK;
}

/* A run of launches is recorded the second time that it comes with the same arguments, and replayed from then on.
   The first time lets a driver choose algorithms, and keeps sizes that never come again from costing a recording.
   This many sets of arguments are kept, which covers a few batch sizes that alternate. */
#define RECORDINGS 8

typedef struct {
  int64_t *key; /* every address and size that the launches get */
  int64_t used; /* when; 0 if it never was */
  void *handle;
  bool recorded;
} recording;

struct recordings {
  int64_t device, length, clock;
  int64_t *key; /* of the run in progress */
  recording items[RECORDINGS];
  int64_t words[];
};

static recordings *new_recordings(int64_t d, const plan_launch *first, int64_t count) {
  int64_t length = 0;
  for (const plan_launch *l = first; l < first + count; l++) length += l->operands.count + l->sizes.count + 1;
  recordings *all = calloc(1, sizeof *all + (RECORDINGS + 1) * (size_t)length * sizeof(int64_t));
  if (!all) return NULL;
  all->device = d;
  all->length = length;
  for (int i = 0; i < RECORDINGS; i++) all->items[i].key = all->words + i * length;
  all->key = all->words + RECORDINGS * length;
  return all;
}

static void discard(modelc_context *c, int64_t d, recording *r) {
  if (r->recorded) c->model->devices[d].driver->discard(c->lanes[d].queue, r->handle);
  r->recorded = false;
}

static void write_key(modelc_context *c, int64_t *key, const plan_launch *first, int64_t count) {
  for (const plan_launch *l = first; l < first + count; l++) {
    modelc_launch args = arguments(c, l);
    for (int64_t i = 0; i < args.operand_count; i++) *key++ = (intptr_t)args.operands[i];
    for (int64_t i = 0; i < args.size_count; i++) *key++ = args.sizes[i];
    *key++ = (intptr_t)args.scratch;
  }
}

static modelc_status end_recording(modelc_context *c, int64_t d, recording *r, modelc_error *error) {
  DRIVE(c->model, d, error, end_recording, c->lanes[d].queue, &r->handle);
  r->recorded = true;
  return MODELC_OK;
}

static modelc_status record(modelc_context *c, int64_t d, recording *r, const plan_launch *first, int64_t count) {
  DRIVE(c->model, d, c->error, begin_recording, c->lanes[d].queue);
  modelc_status status = queue_launches(c, d, first, count);
  if (status == MODELC_OK) return end_recording(c, d, r, c->error);
  end_recording(c, d, r, NULL);
  discard(c, d, r);
  return status;
}

static modelc_status replay_launches(modelc_context *c, int64_t d, const plan_launch *first, int64_t count) {
  recordings **known = &c->recordings[first - c->model->launches];
  if (!*known && !(*known = new_recordings(d, first, count))) return no_memory(c->error);
  recordings *all = *known;
  size_t bytes = (size_t)all->length * sizeof(int64_t);
  write_key(c, all->key, first, count);
  recording *oldest = all->items;
  for (recording *r = all->items; r < all->items + RECORDINGS; r++) {
    if (r->used < oldest->used) oldest = r;
    if (!r->used || memcmp(r->key, all->key, bytes)) continue;
    r->used = ++all->clock;
    if (!r->recorded) TRY(record(c, d, r, first, count));
    DRIVE(c->model, d, c->error, replay, c->lanes[d].queue, r->handle);
    return MODELC_OK;
  }
  if (oldest->recorded) TRY(synchronise(c, d));
  discard(c, d, oldest);
  c->lanes[d].busy = true;
  TRY(queue_launches(c, d, first, count));
  memcpy(oldest->key, all->key, bytes);
  oldest->used = ++all->clock;
  return MODELC_OK;
}

static modelc_status launch_on_device(modelc_context *c, int64_t d, const plan_launch *first, int64_t count) {
  c->lanes[d].busy = true;
  bool replays = count > 1 && c->model->devices[d].driver->replay;
  return (replays ? replay_launches : queue_launches)(c, d, first, count);
}

static modelc_status launch_timed(modelc_context *c, int64_t d, const plan_launch *l) {
  TRY(synchronise(c, d));
  int64_t start = nanoseconds();
  TRY(d == MODELC_HOST ? launch_on_host(c, l) : launch_on_device(c, d, l, 1));
  TRY(synchronise(c, d));
  modelc_launch_time *time = &c->times[l - c->model->launches];
  time->calls++;
  time->nanoseconds += nanoseconds() - start;
  return MODELC_OK;
}

/* Carries out the launch at step s and, for a device, those that follow it there. Sets count to how many. */
static modelc_status launch(modelc_context *c, const plan_step *s, const plan_step *end, int64_t *count) {
  const modelc_model *m = c->model;
  const plan_launch *first = &m->launches[s->a]; /* launches are in the order of their steps */
  int64_t d = device_of(m, first);
  *count = 1;
  if (c->times) return launch_timed(c, d, first);
  if (d == MODELC_HOST) return launch_on_host(c, first);
  while (s + *count < end && s[*count].op == STEP_LAUNCH && device_of(m, first + *count) == d) ++*count;
  return launch_on_device(c, d, first, *count);
}
