/* Mapping a weights folder. Nothing in it is trusted but the bytes of the weights, which are too many to read. */

#define WEIGHT_ALIGNMENT 64

/* Maps a whole file, and returns NULL or the reason why it cannot. */
static const char *map_file(const char *path, mapping *map) {
  int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a pipe must not make it wait */
  if (fd < 0) return strerror(errno);
  const char *reason = NULL;
  struct stat s;
  if (fstat(fd, &s)) {
    reason = strerror(errno);
  } else if (!S_ISREG(s.st_mode)) {
    reason = "it is not a regular file";
  } else if (s.st_size > 0) {
    void *address = mmap(NULL, (size_t)s.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (address == MAP_FAILED) reason = strerror(errno);
    else *map = (mapping){address, (size_t)s.st_size};
  }
  close(fd);
  return reason;
}

static void unmap(mapping map) {
  if (map.address) munmap(map.address, map.bytes);
}

static modelc_status join_path(char path[PATH_MAX], const char *name, modelc_error *error) {
  size_t length = strlen(path);
  if (length + 1 + strlen(name) >= PATH_MAX) return FAIL(error, MODELC_ERROR_WEIGHTS, "the path of the weights is too long");
  path[length] = '/';
  strcpy(path + length + 1, name);
  return MODELC_OK;
}

/* Writes the path of the weights folder that was built with the library. */
static modelc_status own_folder(const modelc_model *m, char path[PATH_MAX], modelc_error *error) {
  if (file_at(m->plan, path) && cut_last(path)) { /* a linker may have copied the program itself elsewhere */
    return join_path(path, m->program->weights, error);
  }
  return FAIL(error, MODELC_ERROR_WEIGHTS, "cannot tell which folder the library is in; give the path of the weights");
}

static bool is_own_folder(const modelc_model *m, const struct stat *folder) {
  char path[PATH_MAX];
  modelc_error ignored;
  struct stat own;
  return own_folder(m, path, &ignored) == MODELC_OK && !stat(path, &own) && own.st_dev == folder->st_dev &&
         own.st_ino == folder->st_ino;
}

/* Writes the path of the index, which always has a slash. A build may be replacing the library's own folder, so
   there it takes the weights that were built for its structure. Any other folder stands for its newest build. */
static modelc_status find_index(const modelc_model *m, char path[PATH_MAX], modelc_error *error) {
  const char *given = m->options.weights;
  if (given && !*given) return FAIL(error, MODELC_ERROR_ARGUMENT, "the path of the weights is empty");
  if (given) strcpy(path, *given == '/' ? "" : ".");
  TRY(given ? join_path(path, given + (*given == '/'), error) : own_folder(m, path, error));
  struct stat s;
  if (stat(path, &s)) return FAIL(error, MODELC_ERROR_WEIGHTS, "cannot open the weights %s: %s", path, strerror(errno));
  if (!S_ISDIR(s.st_mode)) return MODELC_OK;
  if (!given || is_own_folder(m, &s)) {
    const char *name = text(m, m->plan->index_name);
    TRY(join_path(path, name, error));
    if (!stat(path, &s) || errno != ENOENT) return MODELC_OK;
    cut_last(path);
    if (!given) {
      return FAIL(error, MODELC_ERROR_WEIGHTS,
                  "%s holds no weights of this library's layout and structure (there is no %s): they must come from "
                  "a build of the same model structure for the same target", path, name);
    }
  }
  return join_path(path, CURRENT_INDEX, error);
}

static bool checksum_matches(mapping index) {
  const unsigned char *bytes = index.address;
  uint64_t hash = UINT64_C(14695981039346656037), stored;
  size_t length = index.bytes - sizeof stored;
  for (size_t i = 0; i < length; i++) hash = (hash ^ bytes[i]) * UINT64_C(1099511628211);
  memcpy(&stored, bytes + length, sizeof stored);
  return hash == stored;
}

/* Returns NULL, or what is wrong with the index. */
static const char *check_index(const modelc_model *m, mapping index) {
  const index_header *h = index.address;
  if (index.bytes < sizeof *h + 8 || memcmp(h->magic, INDEX_MAGIC, sizeof h->magic)) return "is not an index of weights";
  if (h->version != FORMAT_VERSION) return "is from another version of modelc";
  if (!checksum_matches(index)) return "is damaged";
  if (memcmp(h->layout, m->plan->layout, sizeof h->layout)) {
    return "is for another layout: weights must come from a build of the same model structure for the same target";
  }
  if (h->place_count != m->plan->weights.count || (uint64_t)h->shard_count > index.bytes ||
      index.bytes != sizeof *h + (size_t)h->shard_count * sizeof(index_shard) + (size_t)h->place_count * sizeof(index_place) + 8) {
    return "is damaged";
  }
  const index_shard *shards = (const index_shard *)(h + 1);
  for (const index_shard *s = shards; s < shards + h->shard_count; s++) {
    if (s->name[sizeof s->name - 1] || strchr(s->name, '/') || s->bytes < 0) return "lists a shard that cannot be one";
  }
  const index_place *places = (const index_place *)(shards + h->shard_count);
  for (int64_t i = 0; i < h->place_count; i++) {
    index_place p = places[i];
    if (p.shard < 0 || p.shard >= h->shard_count || p.offset < 0 || p.offset % WEIGHT_ALIGNMENT ||
        p.offset > shards[p.shard].bytes - TABLE(m, plan_weight, weights)[i].bytes) {
      return "puts a weight outside its shard";
    }
  }
  return NULL;
}

/* Maps the shards of the checked index at path. */
static modelc_status map_shards(modelc_model *m, const index_header *h, char path[PATH_MAX], modelc_error *error) {
  if (!(m->shards = array(h->shard_count, sizeof *m->shards))) return no_memory(error);
  m->shard_count = h->shard_count;
  const index_shard *shards = (const index_shard *)(h + 1);
  for (int64_t i = 0; i < h->shard_count; i++) {
    cut_last(path);
    TRY(join_path(path, shards[i].name, error));
    const char *reason = map_file(path, &m->shards[i]);
    if (reason) return FAIL(error, MODELC_ERROR_WEIGHTS, "cannot open the weights shard %s: %s", path, reason);
    if (m->shards[i].bytes != (size_t)shards[i].bytes) {
      return FAIL(error, MODELC_ERROR_WEIGHTS, "the weights shard %s has %zu bytes, not %" PRId64, path,
                  m->shards[i].bytes, shards[i].bytes);
    }
  }
  const index_place *places = (const index_place *)(shards + h->shard_count);
  for (int64_t i = 0; i < h->place_count; i++) {
    if (TABLE(m, plan_weight, weights)[i].bytes) m->weights[i] = (char *)m->shards[places[i].shard].address + places[i].offset;
  }
  return MODELC_OK;
}

static modelc_status map_weights(modelc_model *m, modelc_error *error) {
  if (m->plan->weights.count == 0 && !m->options.weights) return MODELC_OK;
  char path[PATH_MAX];
  TRY(find_index(m, path, error));
  mapping index = {NULL, 0};
  const char *reason = map_file(path, &index);
  if (reason) return FAIL(error, MODELC_ERROR_WEIGHTS, "cannot open the weights index %s: %s", path, reason);
  reason = check_index(m, index);
  modelc_status status =
      reason ? FAIL(error, MODELC_ERROR_WEIGHTS, "%s %s", path, reason) : map_shards(m, index.address, path, error);
  unmap(index);
  return status;
}
