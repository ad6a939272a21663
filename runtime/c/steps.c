/* Stepping through a plan. */

static int64_t compute(int64_t op, int64_t a, int64_t b) {
  int64_t r;
  if (a == OVERFLOWED || b == OVERFLOWED) return OVERFLOWED;
  switch (op) {
  case STEP_ADD: return __builtin_add_overflow(a, b, &r) ? OVERFLOWED : r;
  case STEP_MUL: return __builtin_mul_overflow(a, b, &r) ? OVERFLOWED : r;
  case STEP_DIV: return b == 0 ? 0 : a / b - (a % b != 0 && (a < 0) != (b < 0));
  case STEP_MIN: return a < b ? a : b;
  default: return a > b ? a : b;
  }
}

static void say_shape(modelc_error *error, const modelc_tensor *t) {
  say(error, "[");
  for (int i = 0; i < t->rank; i++) say(error, "%s%" PRId64, i ? "," : "", t->shape[i]);
  say(error, "]");
}

static modelc_status bad_size(const modelc_context *c, int64_t value) {
  const modelc_model *m = c->model;
  if (value < 0 && value != OVERFLOWED) {
    say(cleared(c->error), "the inputs are too small for the model, in which a size would be %" PRId64, value);
  } else {
    say(cleared(c->error), "the inputs are too large: a tensor in the model would be over the limit of 2^40 elements");
  }
  for (int64_t i = 0; i < c->entry->inputs.count; i++) {
    say(c->error, "%s input \"%s\" is ", i ? "," : ";", text(m, m->tensors[c->entry->inputs.first + i].name));
    say_shape(c->error, &c->inputs[i]);
  }
  return MODELC_ERROR_INPUT;
}

static void read_buffer(const modelc_context *c, int64_t buffer, void *to) {
  expose_buffer(c, buffer, true);
  memcpy(to, address_of(c, buffer), (size_t)bytes_of(c, buffer));
  expose_buffer(c, buffer, false);
}

static modelc_status measure(modelc_context *c, int64_t size, int64_t buffer) {
  const plan_size *s = &c->model->sizes[size];
  read_buffer(c, buffer, &c->values[size]);
  if (c->values[size] >= s->min && c->values[size] <= s->max) return MODELC_OK;
  return FAIL(c->error, MODELC_ERROR_INPUT, "the inputs' values make size \"%s\" %" PRId64 ", which is outside %" PRId64 "..%" PRId64,
              text(c->model, s->name), c->values[size], s->min, s->max);
}

static modelc_status copy_buffer(modelc_context *c, int64_t to, int64_t from) {
  expose_buffer(c, to, true);
  expose_buffer(c, from, true);
  TRY(copy_now(c, place_of(c, to), place_of(c, from), bytes_of(c, to)));
  expose_buffer(c, to, false);
  expose_buffer(c, from, false);
  return MODELC_OK;
}

static modelc_status run_steps(modelc_context *c, span steps) {
  int64_t *values = c->values;
  const plan_step *s = c->model->steps + steps.first, *end = s + steps.count;
  while (s < end) {
    int64_t advance = 1;
    unsigned char condition;
    switch (s->op) {
    case STEP_CHECK:
      if (values[s->a] < 0 || values[s->a] > s->b) return bad_size(c, values[s->a]);
      break;
    case STEP_MEASURE: TRY(measure(c, s->a, s->b)); break;
    case STEP_RESERVE: TRY(reserve_buffer(c, s->a)); break;
    case STEP_COPY: TRY(copy_buffer(c, s->a, s->b)); break;
    case STEP_LAUNCH: TRY(launch(c, s, end, &advance)); break;
    case STEP_JUMP: advance = s->a; break;
    case STEP_JUMP_UNLESS:
      read_buffer(c, s->b, &condition);
      if (!condition) advance = s->a;
      break;
    default: values[s->a] = compute(s->op, values[s->b], values[s->c]);
    }
    s += advance;
  }
  return MODELC_OK;
}
