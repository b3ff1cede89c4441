// `limits THREADS` prints the machine's peak FLOP/s in f32, and the bytes/s that it can read.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#if defined(__AVX512F__)
#define VECTOR_BYTES 64
#elif defined(__AVX__)
#define VECTOR_BYTES 32
#else
#define VECTOR_BYTES 16
#endif
typedef float Vector __attribute__((vector_size(VECTOR_BYTES)));

enum {
  LANES = VECTOR_BYTES / sizeof(float),
  CHAINS = 12,  // Enough to hide the latency of two FMA units, and still fit in 16 registers.
  STEPS = 5000000,
  STREAMS = 4,             // One stream per thread leaves the memory system partly idle.
  MEMORY_BYTES = 1 << 30,  // Far more than any cache holds.
  ATTEMPTS = 12,
};

typedef struct {
  pthread_t thread;
  Vector* memory;
  size_t stream_length;
  Vector result;  // Keeps the work from being optimised away.
} Worker;

static void* multiply_add(void* argument) {
  Worker* worker = argument;
  const Vector half = worker->memory[0] + 0.5f;
  Vector chains[CHAINS];
  for (int i = 0; i < CHAINS; ++i) chains[i] = worker->memory[i];
  for (int step = 0; step < STEPS; ++step) {
#pragma GCC unroll 12
    for (int i = 0; i < CHAINS; ++i) chains[i] = chains[i] * half + half;
  }
  for (int i = 0; i < CHAINS; ++i) worker->result += chains[i];
  return NULL;
}

static void* read_memory(void* argument) {
  Worker* worker = argument;
  Vector sums[STREAMS] = {0};
  for (size_t at = 0; at < worker->stream_length; ++at) {
#pragma GCC unroll 4
    for (int i = 0; i < STREAMS; ++i) sums[i] += worker->memory[i * worker->stream_length + at];
  }
  for (int i = 0; i < STREAMS; ++i) worker->result += sums[i];
  return NULL;
}

static void require(int condition, const char* complaint) {
  if (condition) return;
  fprintf(stderr, "limits: %s\n", complaint);
  exit(1);
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec * 1e-9;
}

static double best_seconds(void* (*work)(void*), Worker* workers, int threads) {
  double best = 1e9;
  for (int attempt = 0; attempt < ATTEMPTS; ++attempt) {
    const double start = now();
    for (int i = 0; i < threads; ++i)
      require(pthread_create(&workers[i].thread, NULL, work, &workers[i]) == 0, "too many threads");
    for (int i = 0; i < threads; ++i) pthread_join(workers[i].thread, NULL);
    const double seconds = now() - start;
    if (seconds < best) best = seconds;
  }
  return best;
}

int main(int argc, char** argv) {
  const int threads = argc == 2 ? atoi(argv[1]) : 0;
  require(threads >= 1 && threads <= 1024, "give a number of threads, from 1 to 1024");

  // Streams that were a power of two apart would compete for the same cache sets.
  const size_t stream_length = MEMORY_BYTES / sizeof(Vector) / STREAMS / threads - 37;
  const size_t bytes = STREAMS * stream_length * sizeof(Vector);
  Worker workers[threads];
  for (int i = 0; i < threads; ++i) {
    workers[i] =
        (Worker){.memory = aligned_alloc(sizeof(Vector), bytes), .stream_length = stream_length};
    require(workers[i].memory != NULL, "out of memory");
    memset(workers[i].memory, 0x30, bytes);  // Small normal floats, on pages of their own.
  }
  const double flops = 2.0 * LANES * CHAINS * STEPS;
  printf("%g\n", threads * flops / best_seconds(multiply_add, workers, threads));
  printf("%g\n", threads * bytes / best_seconds(read_memory, workers, threads));
}
