/* The caller's tensors: checking them, and putting them in the plan's buffers. */

static const plan_tensor *input(const modelc_context *c, int64_t i) { return &c->model->tensors[c->entry->inputs.first + i]; }
static const plan_tensor *output(const modelc_context *c, int64_t i) { return &c->model->tensors[c->entry->outputs.first + i]; }
static value_ref dimension(const modelc_model *m, const plan_tensor *t, int axis) { return m->words[t->shape.first + axis]; }

/* Starts the message that input i does not fit. */
static modelc_status misfit(const modelc_context *c, int64_t i) {
  static const char dtypes[][5] = {"bool", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f16", "bf16", "f32", "f64"};
  const modelc_tensor *t = &c->inputs[i];
  say(cleared(c->error), "input \"%s\" is ", text(c->model, input(c, i)->name));
  if (t->dtype >= MODELC_BOOL && t->dtype <= MODELC_F64) say(c->error, "%s", dtypes[t->dtype - MODELC_BOOL]);
  else say(c->error, "of the unknown type %d ", (int)t->dtype);
  if (t->rank >= 0 && t->rank <= MODELC_MAX_RANK) say_shape(c->error, t);
  else say(c->error, " of rank %d", (int)t->rank);
  say(c->error, ", but must be %s", text(c->model, input(c, i)->type));
  return MODELC_ERROR_INPUT;
}

/* Explains why a dimension of input i is not what its other dimensions and the other inputs imply. */
static modelc_status inconsistent(const modelc_context *c, int64_t i, int axis) {
  const modelc_model *m = c->model;
  value_ref v = dimension(m, input(c, i), axis);
  modelc_status status = misfit(c, i);
  for (int64_t j = 0; v < m->plan->sizes.count && j <= i; j++) {
    for (int a = 0; a < c->inputs[j].rank; a++) {
      if (dimension(m, input(c, j), a) != v) continue;
      say(c->error, ", and input \"%s\" has made %s %" PRId64, text(m, input(c, j)->name), text(m, m->sizes[v].name), c->values[v]);
      return status;
    }
  }
  if (m->words[input(c, i)->fixed_shape.first + axis] < 0) say(c->error, ", so that axis %d is %" PRId64, axis, c->values[v]);
  return status;
}

/* Gives each size the first dimension of an input that stands for it. */
static modelc_status read_sizes(modelc_context *c) {
  const modelc_model *m = c->model;
  for (int64_t v = 0; v < m->plan->sizes.count; v++) c->values[v] = -1;
  for (int64_t i = 0; i < c->entry->inputs.count; i++) {
    const modelc_tensor *t = &c->inputs[i];
    if (t->dtype != input(c, i)->dtype || t->rank != input(c, i)->shape.count) return misfit(c, i);
    for (int axis = 0; axis < t->rank; axis++) {
      value_ref v = dimension(m, input(c, i), axis);
      if (v >= m->plan->sizes.count || c->values[v] >= 0) continue;
      const plan_size *s = &m->sizes[v];
      if (t->shape[axis] < s->min || t->shape[axis] > s->max) {
        modelc_status status = misfit(c, i);
        say(c->error, " with %s in %" PRId64 "..%" PRId64, text(m, s->name), s->min, s->max);
        return status;
      }
      c->values[v] = t->shape[axis];
    }
  }
  return MODELC_OK;
}

/* Starts a call: checks the inputs' shapes, and computes every value that follows from them. */
static modelc_status bind_shapes(modelc_context *c, int32_t entry, const modelc_tensor *inputs, const modelc_tensor *outputs,
                                 modelc_error *error) {
  if (!c) return FAIL(error, MODELC_ERROR_ARGUMENT, "the context is NULL");
  const modelc_model *m = c->model;
  if (entry < 0 || entry >= m->info.entry_count) {
    return FAIL(error, MODELC_ERROR_ARGUMENT, "there is no entry %d: the model has %d", (int)entry, (int)m->info.entry_count);
  }
  c->error = error;
  c->entry = &m->entries[entry];
  c->inputs = inputs;
  if ((!inputs && c->entry->inputs.count) || (!outputs && c->entry->outputs.count)) {
    return FAIL(error, MODELC_ERROR_ARGUMENT, "the inputs or the outputs are NULL");
  }
  TRY(read_sizes(c));
  TRY(run_steps(c, c->entry->derive));
  for (int64_t i = 0; i < c->entry->inputs.count; i++) {
    for (int axis = 0; axis < inputs[i].rank; axis++) {
      if (inputs[i].shape[axis] != c->values[dimension(m, input(c, i), axis)]) return inconsistent(c, i, axis);
    }
  }
  return run_steps(c, c->entry->checks);
}

/* Sets an output's type, with the dimensions that shape lists. */
static void set_shape(const modelc_context *c, const plan_tensor *p, span shape, modelc_tensor *t) {
  t->dtype = (int32_t)p->dtype;
  t->rank = (int32_t)shape.count;
  for (int axis = 0; axis < t->rank; axis++) t->shape[axis] = c->values[c->model->words[shape.first + axis]];
}

/* The bytes that a tensor's shape implies, once the plan has checked it. */
static size_t needed(const plan_tensor *p, const modelc_tensor *t) {
  size_t bytes = (size_t)p->element_bytes;
  for (int axis = 0; axis < t->rank; axis++) bytes *= (size_t)t->shape[axis];
  return bytes;
}

static modelc_status check_memory(const modelc_context *c, const char *role, const plan_tensor *p, const modelc_tensor *t) {
  const char *name = text(c->model, p->name);
  if (t->device < 0 || t->device >= c->model->info.device_count) {
    return FAIL(c->error, MODELC_ERROR_ARGUMENT, "%s \"%s\" is on device %d, which the model does not have", role, name, (int)t->device);
  }
  size_t bytes = p->sized_by_data ? 0 : needed(p, t);
  if (bytes && (!t->data || t->bytes < bytes)) {
    return FAIL(c->error, MODELC_ERROR_ARGUMENT, "%s \"%s\" needs %zu bytes, and has %zu", role, name, bytes, t->data ? t->bytes : 0);
  }
  if (bytes && (uintptr_t)t->data % (uintptr_t)p->element_bytes) {
    return FAIL(c->error, MODELC_ERROR_ARGUMENT, "%s \"%s\" is not aligned to %" PRId64 " bytes", role, name, p->element_bytes);
  }
  return MODELC_OK;
}

/* Checks that output p, at t, is apart from count other tensors. */
static modelc_status check_apart(const modelc_context *c, const plan_tensor *p, const modelc_tensor *t,
                                 const plan_tensor *others, const modelc_tensor *at, int64_t count) {
  uintptr_t from = (uintptr_t)t->data, bytes = needed(p, t);
  for (int64_t i = 0; i < count && bytes; i++) {
    uintptr_t other = (uintptr_t)at[i].data;
    if (others[i].sized_by_data || at[i].device != t->device || other >= from + bytes) continue;
    uintptr_t length = needed(&others[i], &at[i]);
    if (length && other + length > from) {
      return FAIL(c->error, MODELC_ERROR_ARGUMENT, "output \"%s\" overlaps \"%s\"", text(c->model, p->name), text(c->model, others[i].name));
    }
  }
  return MODELC_OK;
}

static bool holds(const region *r, const modelc_tensor *t) {
  return r->device == t->device && (uintptr_t)t->data - (uintptr_t)r->address < (uintptr_t)r->capacity;
}

/* The region for an output that is sized by data, when the caller wants it on another device. */
static region *moved_output(const modelc_context *c, const plan_tensor *p) {
  return &c->regions[c->model->plan->slots.count + (p - c->model->tensors)];
}

/* Checks that no input is the memory that an earlier run lent for output p, which this run will overwrite. */
static modelc_status check_not_fed_back(const modelc_context *c, const plan_tensor *p) {
  const modelc_model *m = c->model;
  const region *own = &c->regions[m->buffers[m->words[p->buffers.first]].slot];
  for (int64_t i = 0; i < c->entry->inputs.count; i++) {
    const modelc_tensor *t = &c->inputs[i];
    if ((holds(own, t) || holds(moved_output(c, p), t)) && needed(input(c, i), t)) {
      return FAIL(c->error, MODELC_ERROR_ARGUMENT, "input \"%s\" is in the context's memory for output \"%s\"; copy it first",
                  text(m, input(c, i)->name), text(m, p->name));
    }
  }
  return MODELC_OK;
}

static modelc_status check_tensors(const modelc_context *c, modelc_tensor *outputs) {
  for (int64_t i = 0; i < c->entry->inputs.count; i++) TRY(check_memory(c, "input", input(c, i), &c->inputs[i]));
  for (int64_t i = 0; i < c->entry->outputs.count; i++) {
    const plan_tensor *p = output(c, i);
    set_shape(c, p, p->known_shape, &outputs[i]);
    TRY(check_memory(c, "output", p, &outputs[i]));
    if (p->sized_by_data) {
      TRY(check_not_fed_back(c, p));
      continue;
    }
    TRY(check_apart(c, p, &outputs[i], input(c, 0), c->inputs, c->entry->inputs.count));
    TRY(check_apart(c, p, &outputs[i], output(c, 0), outputs, i));
  }
  return MODELC_OK;
}

static uint64_t add_address(uint64_t digest, const modelc_tensor *t) {
  return t->device == MODELC_HOST ? digest : (digest ^ (uintptr_t)t->data) * UINT64_C(0x100000001b3); /* FNV's prime */
}

/* A recording holds addresses. So while the caller's tensors on devices move from run to run, they are copied from and
   to the context's own memory, and one recording serves all those runs. Equal digests by chance cost only time. */
static void notice_moves(modelc_context *c, const modelc_tensor *outputs) {
  uint64_t digest = 0;
  for (int64_t i = 0; i < c->entry->inputs.count; i++) digest = add_address(digest, &c->inputs[i]);
  for (int64_t i = 0; i < c->entry->outputs.count; i++) {
    if (!output(c, i)->sized_by_data) digest = add_address(digest, &outputs[i]);
  }
  c->moved = c->last_addresses && c->last_addresses != digest;
  c->last_addresses = digest;
}

/* Reports whether the run uses the caller's tensor itself as a buffer. */
static bool in_place(const modelc_context *c, int64_t buffer, const modelc_tensor *t) {
  if (slot_of(c, buffer)->device != t->device) return false;
  return t->device == MODELC_HOST || (!c->moved && (uintptr_t)t->data % MODELC_DRIVER_ALIGNMENT == 0);
}

/* Makes a buffer the caller's tensor, or else gives it memory of its own. */
static modelc_status attach(modelc_context *c, int64_t buffer, const modelc_tensor *t) {
  if (!in_place(c, buffer, t)) return reserve_buffer(c, buffer);
  c->addresses[c->model->buffers[buffer].slot] = t->data;
  return MODELC_OK;
}

static modelc_status attach_tensors(modelc_context *c, const modelc_tensor *outputs) {
  const int64_t *words = c->model->words;
  notice_moves(c, outputs);
  for (int64_t i = 0; i < c->entry->inputs.count; i++) {
    const modelc_tensor *t = &c->inputs[i];
    for (int64_t n = 0; n < input(c, i)->buffers.count; n++) {
      int64_t buffer = words[input(c, i)->buffers.first + n];
      TRY(attach(c, buffer, t));
      if (in_place(c, buffer, t)) continue;
      place to = place_of(c, buffer);
      expose_buffer(c, buffer, true);
      TRY((to.device == MODELC_HOST ? copy_now : copy)(c, to, (place){t->data, t->device}, bytes_of(c, buffer)));
    }
  }
  for (int64_t i = 0; i < c->entry->outputs.count; i++) {
    if (!output(c, i)->sized_by_data) TRY(attach(c, words[output(c, i)->buffers.first], &outputs[i]));
  }
  return MODELC_OK;
}

/* Starts moving each output to where the caller wants it. */
static modelc_status deliver(modelc_context *c, modelc_tensor *outputs) {
  const modelc_model *m = c->model;
  for (int64_t i = 0; i < c->entry->outputs.count; i++) {
    const plan_tensor *p = output(c, i);
    modelc_tensor *t = &outputs[i];
    int64_t buffer = m->words[p->buffers.first];
    place from = place_of(c, buffer);
    set_shape(c, p, p->shape, t);
    int64_t bytes = (int64_t)needed(p, t);
    expose_buffer(c, buffer, true);
    if (p->sized_by_data) {
      region *moved = moved_output(c, p);
      if (from.device != t->device) TRY(reserve(c, moved, t->device, bytes));
      t->data = from.device == t->device ? from.address : moved->address;
      t->bytes = (size_t)bytes;
      if (t->device == MODELC_HOST) expose(t->data, bytes, true);
    }
    if (from.device != t->device || from.address != t->data) TRY(copy(c, (place){t->data, t->device}, from, bytes));
  }
  return MODELC_OK;
}
