/* A model's devices: opening them, and loading its kernels and weights. */

/* What CUDA gives an allocation, and its libraries ask of a workspace. */
#define DEVICE_ALIGNMENT 256

static const char *device_name(const modelc_model *m, int64_t d) { return text(m, TABLE(m, plan_device, devices)[d].name); }

static modelc_status bad_index(modelc_error *error) {
  return FAIL(error, MODELC_ERROR_INPUT, "an index that comes from the inputs is out of range");
}

static modelc_status driver_failed(const modelc_model *m, int64_t d, int status, const char *message, modelc_error *error) {
  if (status == MODELC_DRIVER_BAD_INDEX) return bad_index(error);
  return FAIL(error, MODELC_ERROR_DEVICE, "%s: %.*s", device_name(m, d), MODELC_DRIVER_MESSAGE, message);
}

/* Calls a function of device d's driver, with the message as its last argument, and returns if it fails. */
#define DRIVE(m, d, error, function, ...)                                        \
  do {                                                                           \
    char message_[MODELC_DRIVER_MESSAGE];                                        \
    message_[0] = 0;                                                             \
    int status_ = (m)->program->drivers[d]->function(__VA_ARGS__, message_);     \
    if (status_) return driver_failed(m, d, status_, message_, error);           \
  } while (0)

static modelc_status load_kernels(modelc_model *m, int64_t d, modelc_error *error) {
  for (int64_t k = 0; k < m->plan->kernels.count; k++) {
    if (TABLE(m, plan_kernel, kernels)[k].device != d) continue;
    const program_kernel *kernel = &m->program->kernels[k];
    void *loaded;
    DRIVE(m, d, error, load, m->devices[d].handle, kernel->code, (size_t)(kernel->end - kernel->code), &loaded);
    m->kernels[k] = loaded;
  }
  return MODELC_OK;
}

static modelc_status synchronise_queue(const modelc_model *m, int64_t d, void *queue, modelc_error *error) {
  DRIVE(m, d, error, synchronise, queue);
  return MODELC_OK;
}

/* Queues the copies of a device's weights, and makes the model use the copies. */
static modelc_status copy_weights(modelc_model *m, int64_t d, void *queue, modelc_error *error) {
  const plan_weight *weights = TABLE(m, plan_weight, weights);
  char *to = m->devices[d].weights;
  for (int64_t i = 0; i < m->plan->weights.count; i++) {
    if (weights[i].device != d || weights[i].bytes == 0) continue;
    DRIVE(m, d, error, copy, queue, to, m->weights[i], (size_t)weights[i].bytes, MODELC_TO_DEVICE);
    m->weights[i] = to;
    to += round_up(weights[i].bytes, DEVICE_ALIGNMENT);
  }
  return MODELC_OK;
}

static modelc_status upload_weights(modelc_model *m, int64_t d, modelc_error *error) {
  const plan_weight *weights = TABLE(m, plan_weight, weights);
  int64_t bytes = 0;
  for (int64_t i = 0; i < m->plan->weights.count; i++) {
    if (weights[i].device == d) bytes += round_up(weights[i].bytes, DEVICE_ALIGNMENT);
  }
  if (bytes == 0) return MODELC_OK;
  device *dev = &m->devices[d];
  void *address, *queue;
  DRIVE(m, d, error, allocate, dev->handle, (size_t)bytes, &address);
  dev->weights = address;
  DRIVE(m, d, error, create_queue, dev->handle, NULL, &queue);
  modelc_status copied = copy_weights(m, d, queue, error);
  modelc_status waited = synchronise_queue(m, d, queue, copied ? NULL : error);
  dev->driver->destroy_queue(queue);
  return copied ? copied : waited;
}

static modelc_status open_device(modelc_model *m, int64_t d, modelc_error *error) {
  const modelc_driver *driver = m->program->drivers[d];
  if (driver->version != MODELC_DRIVER_VERSION) {
    return FAIL(error, MODELC_ERROR_UNSUPPORTED, "the %s driver is of version %" PRId64 ", and this runtime needs %d",
                device_name(m, d), driver->version, MODELC_DRIVER_VERSION);
  }
  DRIVE(m, d, error, open, m->options.device_ordinal, &m->devices[d].handle);
  m->devices[d].driver = driver;
  TRY(load_kernels(m, d, error));
  return upload_weights(m, d, error);
}

static void close_device(modelc_model *m, int64_t d) {
  device *dev = &m->devices[d];
  if (!dev->driver) return;
  for (int64_t k = 0; k < m->plan->kernels.count; k++) {
    if (TABLE(m, plan_kernel, kernels)[k].device == d && m->kernels[k]) dev->driver->unload(dev->handle, m->kernels[k]);
  }
  if (dev->weights) dev->driver->release(dev->handle, dev->weights);
  dev->driver->close(dev->handle);
}
