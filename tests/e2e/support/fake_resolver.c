// Preloaded into the proxy, so that tests decide what names mean and no lookup leaves the machine.
// The file $FAKE_HOSTS/NAME lists NAME's addresses. A lookup blocks while NAME.stall exists beside it,
// and fails while "down" does. Each is noted in "lookups".
#define _GNU_SOURCE
#include <dlfcn.h>
#include <limits.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

typedef int Lookup(const char*, const char*, const struct addrinfo*, struct addrinfo**);

int getaddrinfo(const char* name, const char* service, const struct addrinfo* hints, struct addrinfo** result) {
  Lookup* real = (Lookup*)dlsym(RTLD_NEXT, "getaddrinfo");
  struct addrinfo numeric = {.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
  if (hints != NULL) numeric.ai_flags |= hints->ai_flags & AI_PASSIVE;
  if (real(name, service, &numeric, result) == 0) return 0;

  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/lookups", getenv("FAKE_HOSTS"));
  FILE* notes = fopen(path, "ae");
  if (notes != NULL) {
    fprintf(notes, "%s\n", name);
    fclose(notes);
  }
  snprintf(path, sizeof path, "%s/down", getenv("FAKE_HOSTS"));
  if (access(path, F_OK) == 0) return EAI_AGAIN;

  snprintf(path, sizeof path, "%s/%s.stall", getenv("FAKE_HOSTS"), name);
  while (access(path, F_OK) == 0) usleep(10000);

  snprintf(path, sizeof path, "%s/%s", getenv("FAKE_HOSTS"), name);
  FILE* file = fopen(path, "re");
  if (file == NULL) return EAI_NONAME;
  *result = NULL;
  struct addrinfo** last = result;
  char address[64];
  while (fscanf(file, "%63s", address) == 1 && real(address, service, &numeric, last) == 0) {
    last = &(*last)->ai_next;
  }
  fclose(file);
  return *result != NULL ? 0 : EAI_NONAME;
}
