// Preloaded, it kills its process at the KILL_AT-th write to a file or renaming of one: halfway
// through the write, or just before the renaming. The process's children are spared.
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

static atomic_int left;
static pid_t victim;

__attribute__((constructor)) static void start(void) {
  left = atoi(getenv("KILL_AT"));
  victim = getpid();
  unsetenv("LD_PRELOAD");
}

static int is_due(void) { return getpid() == victim && --left == 0; }

ssize_t writev(int file, const struct iovec* parts, int count) {
  struct stat status;
  if (fstat(file, &status) == 0 && S_ISREG(status.st_mode) && is_due()) {
    syscall(SYS_writev, file, parts, count - 1);
    syscall(SYS_write, file, parts[count - 1].iov_base, parts[count - 1].iov_len / 2);
    raise(SIGKILL);
  }
  return syscall(SYS_writev, file, parts, count);
}

ssize_t write(int file, const void* bytes, size_t count) {
  return writev(file, &(struct iovec){(void*)bytes, count}, 1);
}

int rename(const char* from, const char* to) {
  if (is_due()) raise(SIGKILL);
  return (int)syscall(SYS_renameat2, AT_FDCWD, from, AT_FDCWD, to, 0);
}
