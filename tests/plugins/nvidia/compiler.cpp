// NVRTC, by the host's compiler; and the threads of a block, as coroutines.
#include <dlfcn.h>
#include <ucontext.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "model.h"

namespace nvidia {
namespace {

constexpr const char* language = R"(
#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(threads, groups)
#define __shared__ static
#define __syncthreads() place.meet()
#define threadIdx place.thread
#define blockIdx place.block
#define gridDim place.grid
extern "C" { struct Place { struct { unsigned x; } thread, block, grid; void (*meet)(); } place; }
static int atomicCAS(int* at, int old, int fresh) { return __sync_val_compare_and_swap(at, old, fresh); }
#define UNARY(F) static float F(float x) { return __builtin_##F##f(x); } static double F(double x) { return __builtin_##F(x); }
#define BINARY(F) static float F(float x, float y) { return __builtin_##F##f(x, y); } static double F(double x, double y) { return __builtin_##F(x, y); }
UNARY(sqrt) UNARY(log) UNARY(sin) UNARY(cos) UNARY(floor) UNARY(rint) UNARY(exp) UNARY(erf) UNARY(tanh)
BINARY(fmod) BINARY(pow) BINARY(atan2)
)";

constexpr const char* caller = R"(
template <class... A> struct Calling { Calling(void (*f)(A...), A... arguments) { f(arguments...); } };
template <class... A> static void call_with(void (*f)(A...), const unsigned long long* words) { Calling<A...>{f, (A)*words++...}; }
template <class... A> static unsigned long count(void (*)(A...)) { return sizeof...(A); }
extern "C" void call(const unsigned long long* words) { call_with(graft_main, words); }
extern "C" unsigned long arity() { return count(graft_main); }
)";

struct Place {
  unsigned thread, block, grid;
  void (*meet)();
};

struct Program {
  std::string source, log, image;  ///< An image is its size, and then a shared library.
};

Program& program_of(Handle handle) { return *static_cast<Program*>(handle); }

std::string read(const std::string& path) {
  return (std::ostringstream() << std::ifstream(path, std::ios::binary).rdbuf()).str();
}

struct Folder {
  Folder() { require(mkdtemp(path.data()) != nullptr, "there is no temporary folder"); }
  ~Folder() { std::filesystem::remove_all(path); }
  std::string path = std::filesystem::temp_directory_path() / "nvidia-XXXXXX";
};

/// The block that is running. The driver's lock allows only one.
struct Block {
  struct Thread {
    ucontext_t context;
    std::vector<char> stack = std::vector<char>(1 << 16);
  };

  static void meet() {
    require(block.running != nullptr, "only some threads of a block reach a barrier");
    swapcontext(&block.running->context, &block.scheduler);
  }

  void start(Thread& thread) {
    getcontext(&thread.context);
    thread.context.uc_stack = {.ss_sp = thread.stack.data(), .ss_size = thread.stack.size()};
    thread.context.uc_link = &scheduler;
    makecontext(
        &thread.context, [] { block.call(block.arguments), ++block.ended; }, 0);
  }

  /// Runs the threads backward from barrier to barrier, which few races survive.
  void run(Place& place, unsigned count) {
    if (threads.size() < count) threads.resize(count);
    for (bool is_first = true; is_first || ended == 0; is_first = false) {
      ended = 0;
      for (unsigned i = count; i-- > 0;) {
        place.thread = i;
        running = is_first && ended > 0 ? nullptr : &threads[i];
        if (running == nullptr) {
          call(arguments), ++ended;
          continue;
        }
        if (is_first) start(*running);
        swapcontext(&scheduler, &running->context);
      }
    }
    require(ended == count, "only some threads of a block reach a barrier");
  }

  static Block block;
  void (*call)(const Address*) = nullptr;
  const Address* arguments = nullptr;
  std::deque<Thread> threads;
  ucontext_t scheduler;
  Thread* running = nullptr;
  unsigned ended = 0;
};

Block Block::block;

}  // namespace

Module::Module(const void* image) {
  std::streamsize size = 0;
  std::memcpy(&size, image, sizeof size);
  const Folder folder;
  const std::string path = folder.path + "/kernel.so";
  std::ofstream(path, std::ios::binary).write(static_cast<const char*>(image) + sizeof size, size);
  library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  require(library != nullptr, "a module is not one that the double compiled");
}

Module::~Module() { dlclose(library); }

size_t Module::arity() const { return reinterpret_cast<size_t (*)()>(dlsym(library, "arity"))(); }

void Module::run(unsigned blocks, unsigned threads, const std::vector<Address>& arguments) const {
  Place& place = *static_cast<Place*>(dlsym(library, "place"));
  Block::block.call = reinterpret_cast<void (*)(const Address*)>(dlsym(library, "call"));
  Block::block.arguments = arguments.data();
  for (place = {0, 0, blocks, Block::meet}; place.block < blocks; ++place.block)
    Block::block.run(place, threads);
}

}  // namespace nvidia

using namespace nvidia;

int nvrtcVersion(int* major, int* minor) { return *major = 13, *minor = 0; }
int nvrtcGetNumSupportedArchs(int* count) { return *count = 1, 0; }
int nvrtcGetSupportedArchs(int* architectures) { return *architectures = 80, 0; }
int nvrtcCreateProgram(Handle* program, const char* source, const char* /*name*/, int headers,
                       const char* const* /*texts*/, const char* const* /*names*/) {
  return *program = new Program{source}, headers;
}
int nvrtcDestroyProgram(Handle* program) { return delete &program_of(*program), 0; }

/// Keeps the source in the folder that DOUBLE_SOURCES names, if any. Of the options, -D has effect.
int nvrtcCompileProgram(Handle handle, int count, const char* const* options) {
  Program& program = program_of(handle);
  if (const char* kept = std::getenv("DOUBLE_SOURCES"))
    std::ofstream(kept + ("/" + std::to_string(std::hash<std::string>()(program.source))) + ".cu")
        << program.source;

  const Folder folder;
  std::ofstream file(folder.path + "/kernel.cpp");
  for (std::string option : std::vector<std::string>(options, options + count))
    if (option.starts_with("-D"))
      file << "#define " << option.replace(option.find('='), 1, " ").substr(2) << '\n';
  file << language << program.source << caller << std::flush;
  const std::string command =
      "cd '" + folder.path + "' && c++ -O1 -w -shared -fPIC kernel.cpp -o kernel.so 2> log";
  const int status = std::system(command.c_str());
  program.log = read(folder.path + "/log");
  program.image = read(folder.path + "/kernel.so");
  const auto size = static_cast<std::streamsize>(program.image.size());
  program.image.insert(0, reinterpret_cast<const char*>(&size), sizeof size);
  return status == 0 ? 0 : 6;
}

int nvrtcGetProgramLogSize(Handle program, size_t* size) {
  return *size = program_of(program).log.size() + 1, 0;
}
int nvrtcGetProgramLog(Handle program, char* text) {
  return program_of(program).log.copy(text, std::string::npos), 0;
}
int nvrtcGetCUBINSize(Handle program, size_t* size) {
  return *size = program_of(program).image.size(), 0;
}
int nvrtcGetCUBIN(Handle program, char* bytes) {
  return program_of(program).image.copy(bytes, std::string::npos), 0;
}
int nvrtcGetPTXSize(Handle program, size_t* size) { return nvrtcGetCUBINSize(program, size); }
int nvrtcGetPTX(Handle program, char* bytes) { return nvrtcGetCUBIN(program, bytes); }
