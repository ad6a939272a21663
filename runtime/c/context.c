/* Contexts, and the calls that take one. */

static int64_t region_count(const modelc_model *m) { return m->plan->slots.count + m->plan->tensors.count; }

static modelc_status create(modelc_context *c, void *const *streams, modelc_error *error) {
  const modelc_model *m = c->model;
  const plan_header *p = m->plan;
  int64_t widest = 0;
  for (const plan_launch *l = m->launches; l < m->launches + p->launches.count; l++) {
    if (l->operands.count + l->sizes.count > widest) widest = l->operands.count + l->sizes.count;
  }
  if (!(c->values = array(p->values.count, sizeof *c->values)) || !(c->operands = array(widest, sizeof *c->operands)) ||
      !(c->launch_sizes = array(widest, sizeof *c->launch_sizes)) || !(c->lanes = array(p->devices.count, sizeof *c->lanes)) ||
      !(c->addresses = array(p->slots.count, sizeof *c->addresses)) || !(c->extents = array(p->slots.count, sizeof *c->extents)) ||
      !(c->regions = array(region_count(m), sizeof *c->regions)) ||
      !(c->recordings = array(p->launches.count, sizeof *c->recordings)) ||
      !(c->job.shares = allocate_apart((size_t)m->info.threads * sizeof(share)))) {
    return no_memory(error);
  }
  memcpy(c->values, TABLE(m, int64_t, values), (size_t)p->values.count * sizeof *c->values);
  c->call = (modelc_call){.operands = c->operands, .sizes = c->launch_sizes, .threads = m->info.threads, .parallel = parallel};
  for (int64_t d = 1; d < p->devices.count; d++) {
    DRIVE(m, d, error, create_queue, m->devices[d].handle, streams ? streams[d] : NULL, &c->lanes[d].queue);
    c->lanes[d].open = true;
  }
  return MODELC_OK;
}

/* Takes a context at any stage of creation. */
static void destroy(modelc_context *c) {
  const modelc_model *m = c->model;
  for (int64_t i = 0; c->recordings && i < m->plan->launches.count; i++) {
    recordings *all = c->recordings[i];
    for (int n = 0; all && n < RECORDINGS; n++) discard(c, all->device, &all->items[n]);
    free(all);
  }
  for (int64_t i = 0; c->regions && i < region_count(m); i++) release(c, &c->regions[i]);
  for (int64_t d = 0; c->lanes && d < m->plan->devices.count; d++) {
    release(c, &c->lanes[d].arena);
    if (c->lanes[d].open) m->devices[d].driver->destroy_queue(c->lanes[d].queue);
  }
  release(c, &c->thread_scratch);
  release(c, &c->bounce);
  void *arrays[] = {c->values, c->operands, c->launch_sizes, c->lanes, c->addresses, c->extents, c->regions, c->recordings, c->job.shares};
  for (size_t i = 0; i < sizeof arrays / sizeof *arrays; i++) free(arrays[i]);
  free(c);
}

API modelc_status modelc_context_create(modelc_model *model, void *const *streams, modelc_context **context,
                                        modelc_error *error) {
  if (context) *context = NULL;
  if (!model || !context) return FAIL(error, MODELC_ERROR_ARGUMENT, "the model or the place for the context is NULL");
  modelc_context *c = allocate_apart(sizeof *c);
  if (!c) return no_memory(error);
  c->model = model;
  modelc_status status = create(c, streams, error);
  if (status) destroy(c);
  else *context = c;
  return status;
}

API void modelc_context_destroy(modelc_context *context) {
  if (context) destroy(context);
}

API modelc_status modelc_output_shapes(modelc_context *c, int32_t entry, const modelc_tensor *inputs, modelc_tensor *outputs,
                                       modelc_error *error) {
  TRY(bind_shapes(c, entry, inputs, outputs, error));
  for (int64_t i = 0; i < c->entry->outputs.count; i++) {
    const plan_tensor *p = output(c, i);
    set_shape(c, p, p->known_shape, &outputs[i]);
    outputs[i].bytes = p->sized_by_data ? 0 : needed(p, &outputs[i]);
  }
  return MODELC_OK;
}

static modelc_status run(modelc_context *c, modelc_tensor *outputs) {
  TRY(check_tensors(c, outputs));
  TRY(lay_out(c));
  TRY(attach_tensors(c, outputs));
  TRY(run_steps(c, c->entry->body));
  return deliver(c, outputs);
}

API modelc_status modelc_run(modelc_context *c, int32_t entry, const modelc_tensor *inputs, modelc_tensor *outputs,
                             modelc_error *error) {
  TRY(bind_shapes(c, entry, inputs, outputs, error));
  modelc_status status = run(c, outputs);
  /* Even after a failure, no device may be left using the caller's memory. The first failure is the one reported. */
  for (int64_t d = 1; d < c->model->plan->devices.count; d++) {
    if (status) c->error = NULL;
    modelc_status waited = synchronise(c, d);
    if (!status) status = waited;
  }
  return status;
}

API void modelc_profile(modelc_context *context, modelc_launch_time *times) {
  if (context) context->times = times;
}
