// `runner IN OUT` carries out the launch in the image IN, and writes the image to OUT. It is
// compiled for the emulated processor.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "graft/plugin.h"
#include "image.h"

static void require(int condition, const char* complaint) {
  if (condition) return;
  fprintf(stderr, "%s\n", complaint);
  exit(1);
}

static graft_main_function* load(const char* library, int64_t bytes) {
  const int file = memfd_create("kernel", 0);
  require(write(file, library, bytes) == bytes, "cannot write the kernel");
  char path[32];
  snprintf(path, sizeof path, "/proc/self/fd/%d", file);
  void* handle = dlopen(path, RTLD_NOW);
  require(handle != NULL, dlerror());
  return (graft_main_function*)dlsym(handle, "graft_main");
}

int main(int argc, char** argv) {
  require(argc == 3, "give the paths of two images");
  const int in = open(argv[1], O_RDONLY);
  const off_t bytes = lseek(in, 0, SEEK_END);
  char* image = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE, in, 0);
  require(image != MAP_FAILED, "cannot map the image");

  const Header launch = *(Header*)image;
  void* buffers[launch.buffer_count];
  for (int64_t i = 0; i < launch.buffer_count; ++i)
    buffers[i] = image + ((int64_t*)(image + launch.buffers))[i];
  graft_main_function* kernel = load(image + launch.library, launch.library_bytes);
  for (int64_t task = 0; task < launch.tasks; ++task)
    kernel(buffers, (int64_t*)(image + launch.symbols), task, launch.tasks,
           image + launch.scratch + task % launch.workers * launch.scratch_bytes,
           (int64_t*)(image + launch.status));

  const int out = open(argv[2], O_WRONLY | O_CREAT, 0600);
  require(write(out, image, bytes) == bytes, "cannot write the image");
}
