// Preloaded into the proxy, so that tests can make the system slow. While $STALLS/WHAT exists, calls of that
// kind are held up, and each notes so in WHAT.met. WHAT is write or read (of files in $TMPDIR), spawn or kill.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(name)*)dlsym(RTLD_NEXT, #name))

static bool meets_stall(const char* what) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/%s", getenv("STALLS"), what);
  if (access(path, F_OK) != 0) return false;
  close(creat(strcat(path, ".met"), 0600));
  return true;
}

static void wait_out(const char* what) {
  while (meets_stall(what)) usleep(10000);
}

static void wait_for_disk(const char* what, int fd) {
  char link[64];
  char path[PATH_MAX] = "";
  snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
  const char* folder = getenv("TMPDIR");
  if (readlink(link, path, sizeof path - 1) > 0 && strncmp(path, folder, strlen(folder)) == 0) wait_out(what);
}

ssize_t write(int fd, const void* bytes, size_t size) {
  wait_for_disk("write", fd);
  return REAL(write)(fd, bytes, size);
}

ssize_t pwrite(int fd, const void* bytes, size_t size, off_t offset) {
  wait_for_disk("write", fd);
  return REAL(pwrite)(fd, bytes, size, offset);
}

ssize_t pread(int fd, void* into, size_t size, off_t offset) {
  wait_for_disk("read", fd);
  return REAL(pread)(fd, into, size, offset);
}

int posix_spawn(pid_t* pid, const char* path, const posix_spawn_file_actions_t* files,
                const posix_spawnattr_t* attributes, char* const arguments[], char* const environment[]) {
  wait_out("spawn");
  return REAL(posix_spawn)(pid, path, files, attributes, arguments, environment);
}

// The process lives on, as one does that is stuck in the kernel.
int kill(pid_t pid, int signal) { return meets_stall("kill") ? 0 : REAL(kill)(pid, signal); }
