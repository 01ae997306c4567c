/* How many threads or processes are worth running at once. The compiler uses this too. */
#ifndef GRAFT_CPUS_H_
#define GRAFT_CPUS_H_

#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

/* Reads up to two numbers from a small file. One that is not there is 0. */
static inline void graft_read_numbers(const char* path, long numbers[2]) {
  char text[64] = {0};
  const int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file >= 0) {
    if (read(file, text, sizeof text - 1) < 0) text[0] = '\0';
    close(file);
  }
  char* rest = text;
  numbers[0] = strtol(rest, &rest, 10);
  numbers[1] = strtol(rest, &rest, 10);
}

/* The affinity mask, held to a container's CPU quota. */
static inline int graft_usable_cpus(void) {
  cpu_set_t mask;
  long cpus = sched_getaffinity(0, sizeof mask, &mask) == 0 ? CPU_COUNT(&mask)
                                                            : sysconf(_SC_NPROCESSORS_ONLN);
  long limit[2];
  graft_read_numbers("/sys/fs/cgroup/cpu.max", limit);
  long quota = limit[0];
  long period = limit[1];
  if (quota <= 0) {
    graft_read_numbers("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", limit);
    quota = limit[0];
    graft_read_numbers("/sys/fs/cgroup/cpu/cpu.cfs_period_us", limit);
    period = limit[0];
  }
  if (quota > 0 && period > 0 && quota < cpus * period) cpus = (quota + period - 1) / period;
  return cpus > 1 ? (int)cpus : 1;
}

#endif /* GRAFT_CPUS_H_ */
