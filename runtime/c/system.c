/* What the runtime asks of the CPU and the operating system. */

#if defined(__x86_64__)
#include <cpuid.h>

static bool cpu_has(const plan_feature *f) {
  enum { OSXSAVE = 27 };
  unsigned r[4];
  if (f->xcr0) {
    __cpuid(1, r[0], r[1], r[2], r[3]);
    if (!(r[2] >> OSXSAVE & 1)) return false;
    __asm__ volatile("xgetbv" : "=a"(r[0]), "=d"(r[3]) : "c"(0));
    if ((r[0] & f->xcr0) != f->xcr0) return false;
  }
  return __get_cpuid_count((unsigned)f->leaf, (unsigned)f->subleaf, r, r + 1, r + 2, r + 3) && r[f->reg] >> f->bit & 1;
}

static void cpu_relax(void) { __asm__ volatile("pause"); }
#else
static bool cpu_has(const plan_feature *f) {
  (void)f;
  return false;
}

static void cpu_relax(void) {
#if defined(__aarch64__)
  __asm__ volatile("yield");
#endif
}
#endif

static int64_t nanoseconds(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec * INT64_C(1000000000) + t.tv_nsec;
}

/* Cuts path at its last slash, and reports whether it had one. */
static bool cut_last(char *path) {
  char *slash = strrchr(path, '/');
  if (slash) *slash = 0;
  return slash != NULL;
}

#if defined(__linux__)
/* Reads up to two numbers from the start of a file. */
static void read_numbers(const char *folder, const char *name, long *first, long *second) {
  char path[PATH_MAX];
  FILE *f = snprintf(path, sizeof path, "%s/%s", folder, name) < PATH_MAX ? fopen(path, "re") : NULL;
  if (!f) return;
  if (fscanf(f, "%ld", first) == 1 && second && fscanf(f, "%ld", second) != 1) *first = 0;
  fclose(f);
}

/* Lowers cpus to the quota of the control group at folder, and of each group above it. */
static long within_quota(long cpus, char *folder) {
  do {
    long quota = 0, period = 0; /* no limit is "max" in version 2, and -1 in version 1 */
    read_numbers(folder, "cpu.max", &quota, &period);
    read_numbers(folder, "cpu.cfs_quota_us", &quota, NULL);
    read_numbers(folder, "cpu.cfs_period_us", &period, NULL);
    /* Rounded down: threads that spin would spend a fraction of a CPU and then all be stopped. */
    if (quota > 0 && period > 0 && quota / period < cpus) cpus = quota / period;
  } while (cut_last(folder) && *folder);
  return cpus;
}

/* Groups is a file in the format of /proc/self/cgroup, and root is where control groups are mounted. */
static long within_groups(long cpus, const char *groups, const char *root) {
  FILE *f = fopen(groups, "re");
  if (!f) return cpus;
  char line[PATH_MAX], folder[2 * PATH_MAX];
  while (fgets(line, sizeof line, f)) { /* NUMBER:CONTROLLERS:PATH, with no controllers in version 2 */
    line[strcspn(line, "\n")] = 0;
    char *controllers = strchr(line, ':'), *path = controllers ? strchr(++controllers, ':') : NULL;
    if (!path) continue;
    *path++ = 0;
    snprintf(folder, sizeof folder, "%s/%s%s", root, controllers, path);
    if (!*controllers || strstr(controllers, "cpu")) cpus = within_quota(cpus, folder);
  }
  fclose(f);
  return cpus;
}

static long available_cpus(void) {
  cpu_set_t set; /* too small on a machine with over 1,024 CPUs */
  long cpus = sched_getaffinity(0, sizeof set, &set) ? sysconf(_SC_NPROCESSORS_ONLN) : CPU_COUNT(&set);
  return within_groups(cpus, "/proc/self/cgroup", "/sys/fs/cgroup");
}

/* Writes the path of the file that is mapped at address. Unlike dladdr this is right in a static executable, and
   for a library that was opened by a relative path before a change of folder. */
static bool file_at(const void *address, char path[PATH_MAX]) {
  FILE *f = fopen("/proc/self/maps", "re");
  if (!f) return false;
  char line[PATH_MAX + 128];
  bool found = false;
  while (!found && fgets(line, sizeof line, f)) {
    uintptr_t from, to;
    const char *name = strchr(line, '/');
    found = name && sscanf(line, "%" SCNxPTR "-%" SCNxPTR, &from, &to) == 2 && (uintptr_t)address - from < to - from &&
            snprintf(path, PATH_MAX, "%.*s", (int)strcspn(name, "\n"), name) < PATH_MAX;
  }
  fclose(f);
  return found;
}
#else
#include <dlfcn.h>

static long available_cpus(void) { return sysconf(_SC_NPROCESSORS_ONLN); }

static bool file_at(const void *address, char path[PATH_MAX]) {
  Dl_info info;
  return dladdr(address, &info) && realpath(info.dli_fname, path);
}
#endif
