/* Loading and unloading a model. */

static modelc_status check_cpu(const modelc_model *m, modelc_error *error) {
  const plan_feature *features = TABLE(m, plan_feature, features);
  modelc_status status = MODELC_OK;
  for (int64_t i = 0; i < m->plan->features.count; i++) {
    if (cpu_has(&features[i])) continue;
    if (status) say(error, ", ");
    else status = FAIL(error, MODELC_ERROR_UNSUPPORTED, "this CPU lacks ");
    say(error, "%s", text(m, features[i].name));
  }
  if (status) say(error, ", which the model was built to use; build it for an older --target");
  return status;
}

static modelc_status describe(modelc_model *m, modelc_error *error) {
  const plan_header *p = m->plan;
  modelc_entry_info *entries = array(p->entries.count, sizeof *entries);
  const char **devices = array(p->devices.count, sizeof *devices);
  m->info = (modelc_model_info){entries, devices, (int32_t)p->entries.count, (int32_t)p->devices.count,
                                (int32_t)p->launches.count, m->options.threads};
  m->tensor_infos = array(p->tensors.count, sizeof *m->tensor_infos);
  if (!entries || !devices || !m->tensor_infos) return no_memory(error);
  for (int64_t i = 0; i < p->tensors.count; i++) {
    const plan_tensor *t = &m->tensors[i];
    m->tensor_infos[i] = (modelc_tensor_info){text(m, t->name), text(m, t->type), m->words + t->fixed_shape.first,
                                              (int32_t)t->shape.count, (int32_t)t->dtype, (int32_t)t->sized_by_data};
  }
  for (int64_t i = 0; i < p->entries.count; i++) {
    const plan_entry *e = &m->entries[i];
    entries[i] = (modelc_entry_info){text(m, e->name), m->tensor_infos + e->inputs.first, m->tensor_infos + e->outputs.first,
                                     (int32_t)e->inputs.count, (int32_t)e->outputs.count};
  }
  for (int64_t d = 0; d < p->devices.count; d++) devices[d] = device_name(m, d);
  return MODELC_OK;
}

static modelc_status choose_threads(modelc_model *m, modelc_error *error) {
  modelc_options *o = &m->options;
  if (o->threads < 0 || o->threads > MODELC_MAX_THREADS) {
    return FAIL(error, MODELC_ERROR_ARGUMENT, "the number of threads must be from 1 to %d, or 0 for the default",
                MODELC_MAX_THREADS);
  }
  if (o->threads == 0) {
    long cpus = available_cpus();
    o->threads = cpus < 1 ? 1 : cpus > MODELC_MAX_THREADS ? MODELC_MAX_THREADS : (int32_t)cpus;
  }
  if (o->threads > 1 && !o->parallel_for && !(m->pool = join_pool(o->threads))) return no_memory(error);
  return MODELC_OK;
}

static modelc_status load(modelc_model *m, modelc_error *error) {
  const plan_header *p = m->plan;
  m->words = TABLE(m, int64_t, words);
  m->sizes = TABLE(m, plan_size, sizes);
  m->slots = TABLE(m, plan_slot, slots);
  m->buffers = TABLE(m, plan_buffer, buffers);
  m->launches = TABLE(m, plan_launch, launches);
  m->steps = TABLE(m, plan_step, steps);
  m->tensors = TABLE(m, plan_tensor, tensors);
  m->entries = TABLE(m, plan_entry, entries);
  TRY(check_cpu(m, error));
  TRY(choose_threads(m, error));
  TRY(describe(m, error));
  m->devices = array(p->devices.count, sizeof *m->devices);
  m->kernels = array(p->kernels.count, sizeof *m->kernels);
  m->weights = array(p->weights.count, sizeof *m->weights);
  if (!m->devices || !m->kernels || !m->weights) return no_memory(error);
  TRY(map_weights(m, error));
  m->options.weights = NULL; /* the caller's string */
  for (int64_t d = 1; d < p->devices.count; d++) TRY(open_device(m, d, error));
  return MODELC_OK;
}

/* Takes a model at any stage of loading. */
static void unload(modelc_model *m) {
  for (int64_t d = 1; m->devices && d < m->plan->devices.count; d++) close_device(m, d);
  for (int64_t i = 0; i < m->shard_count; i++) unmap(m->shards[i]);
  if (m->pool) leave_pool(m->pool);
  free((void *)(uintptr_t)m->info.entries);
  free((void *)(uintptr_t)m->info.devices);
  free(m->tensor_infos);
  free(m->devices);
  free(m->kernels);
  free(m->shards);
  free(m->weights);
  free(m);
}

API modelc_status modelc_load(const modelc_program *program, const modelc_options *options, modelc_model **model,
                              modelc_error *error) {
  if (model) *model = NULL;
  if (!program || !model) return FAIL(error, MODELC_ERROR_ARGUMENT, "the program or the place for the model is NULL");
  const plan_header *plan = program->plan;
  if (memcmp(plan->magic, PLAN_MAGIC, sizeof plan->magic) || plan->version != FORMAT_VERSION) {
    return FAIL(error, MODELC_ERROR_UNSUPPORTED,
                "the model's plan is not of version %d: build all models of one program with the same modelc", FORMAT_VERSION);
  }
  modelc_model *m = calloc(1, sizeof *m);
  if (!m) return no_memory(error);
  m->program = program;
  m->plan = plan;
  if (options) m->options = *options;
  modelc_status status = load(m, error);
  if (status) unload(m);
  else *model = m;
  return status;
}

API void modelc_unload(modelc_model *model) {
  if (model) unload(model);
}

API const modelc_model_info *modelc_describe(const modelc_model *model) { return model ? &model->info : NULL; }
