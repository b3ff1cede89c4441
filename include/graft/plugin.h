// The C ABI between graft and a device. A plugin is a shared library that exports
// `graft_plugin_init` and links to nothing of graft's.
//
// Versions. A struct that starts with `size` only ever grows at its end: set `size` to its
//   `sizeof`, and read no field that lies past the `size` you are given. A null function is one
//   that the plugin does not have. Only a new major version may break any of this.
// Errors. A call that fails returns `host->fail(status, "why")`. No exception may cross the ABI.
// Threads. Any call may come from any thread, and several at once. Only the calls that name one
//   stream never overlap.
// Lifetimes. What a call is given is valid until it returns, unless its comment says more. What a
//   plugin hands out stays valid until its device is closed.
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define GRAFT_ABI_MAJOR 1
/// What `allocate` aligns to, and what every offset is a multiple of.
#define GRAFT_ALIGNMENT 64

typedef enum graft_status {
  GRAFT_OK,
  GRAFT_FAILED,
  GRAFT_REFUSED,  ///< A provider does not take this work, or an option has a bad value.
  GRAFT_OUT_OF_MEMORY
} graft_status;

// A plugin defines these as it likes. The engine only passes the pointers back.
typedef struct graft_device graft_device;
typedef struct graft_memory graft_memory;
typedef struct graft_stream graft_stream;
typedef struct graft_event graft_event;
typedef struct graft_kernel graft_kernel;

/// A place in device memory.
typedef struct graft_buffer {
  graft_memory* memory;
  uint64_t offset;
} graft_buffer;

/// What the engine does for a plugin. It lives as long as the process.
typedef struct graft_host {
  size_t size;
  /// Records a printf-style message for this thread's current call, and returns `status`.
  graft_status (*fail)(graft_status status, const char* format, ...);
} graft_host;

// ---- Regions: the work that a provider is shown ------------------------------------------------

typedef enum graft_dtype {
  GRAFT_BOOL,  ///< One byte, 0 or 1.
  GRAFT_I8,
  GRAFT_I16,
  GRAFT_I32,
  GRAFT_I64,
  GRAFT_U8,
  GRAFT_U16,
  GRAFT_U32,
  GRAFT_U64,
  GRAFT_F16,
  GRAFT_BF16,
  GRAFT_F32,
  GRAFT_F64
} graft_dtype;

/// A size that may differ from launch to launch.
#define GRAFT_VARIES INT64_MIN

/// The axes in `order`, outermost first, and then a block cut from each of `block_axes`. NHWC is
/// the order {0,2,3,1}. nChw16c is {0,1,2,3} with a block of 16 from axis 1. A last block is padded
/// to its full size. All zeros means row-major.
typedef struct graft_layout {
  const int64_t* order;
  size_t block_count;
  const int64_t* block_axes;
  const int64_t* block_sizes;
} graft_layout;

typedef struct graft_value {
  size_t size;
  size_t id;  ///< Its position in the region's `values`.
  graft_dtype dtype;
  size_t rank;
  const int64_t* shape;  ///< The logical one, whatever the layout.
  graft_layout layout;
  /// The elements of a small constant, in host memory; otherwise null.
  const void* constant;
} graft_value;

/// An integer or a type is a list of one.
typedef struct graft_attribute {
  const char* name;
  size_t count;
  const int64_t* integers;
  double real;
} graft_attribute;

typedef struct graft_node {
  size_t size;
  const char* op;
  size_t operand_count, result_count, attribute_count;
  const graft_value* const* operands;
  const graft_value* const* results;
  const graft_attribute* attributes;
} graft_node;

/// A piece of the graph. It is pure: a launch reads the inputs and fills the outputs.
typedef struct graft_region {
  size_t size;
  size_t value_count, node_count, input_count, output_count;
  const graft_value* const* values;
  const graft_node* const* nodes;  ///< Operands come before their users.
  const graft_value* const* inputs;
  const graft_value* const* outputs;
  /// When a `generated` provider prepares it: a C file that defines `graft_main`. Otherwise null.
  const char* source;
} graft_region;

// ---- Providers: the ways in which a device computes --------------------------------------------

typedef enum graft_provider_kind {
  GRAFT_LIBRARY,    ///< A region is one op.
  GRAFT_GENERATED,  ///< A region is a fused kernel, and comes with its source.
  GRAFT_GRAPH       ///< A region is a whole subgraph.
} graft_provider_kind;

/// What generated source is tuned for: cores with vector registers.
typedef struct graft_target {
  size_t size;
  int32_t vector_bytes;  ///< A power of two, from 4 to 256.
  int32_t registers;     ///< Vector registers.
  int32_t workers;       ///< Tasks that run at once.
  int64_t cache_bytes;   ///< The largest cache that a worker has to itself.
  /// C text that defines some of the `gk_` primitives as macros, in place of the portable ones.
  const char* prelude;
} graft_target;

/// The type of `graft_main`. A launch calls it once for each task, in any order and on any worker.
/// Tasks that run at once need different `scratch`.
typedef void graft_main_function(void* const* buffers, const int64_t* symbols, int64_t task,
                                 int64_t tasks, void* scratch, int64_t* status);

/// The terms on which a provider takes an op. It arrives zeroed.
typedef struct graft_terms {
  size_t size;
  graft_layout* operand_layouts;  ///< One for each operand, to fill in.
  graft_layout* result_layouts;
} graft_terms;

typedef struct graft_launch {
  size_t size;
  graft_stream* stream;
  /// The region's inputs, then its outputs. No output overlaps another buffer: the engine itself
  /// moves a new value into the state that it replaces.
  size_t buffer_count;
  const graft_buffer* buffers;
  /// The region with this launch's sizes. Null for a `generated` provider, which has the rest.
  const graft_region* region;
  size_t symbol_count;
  const int64_t* symbols;
  int64_t tasks;
  /// Worker `w` has `scratch_bytes` of its own, from `w * scratch_bytes` on.
  graft_buffer scratch;
  uint64_t scratch_bytes;
  /// Three int64 for a kernel that picks by index. It clamps a bad index, and stores here the
  /// number of the op among those that pick (from 1), the index, and the size of the axis.
  graft_buffer status;
} graft_launch;

typedef struct graft_provider {
  size_t size;
  const char* name;
  graft_provider_kind kind;
  const graft_target* target;  ///< Of a `generated` provider.
  /// All that saved kernels depend on besides their source, such as the compiler and the chip.
  const char* identity;

  /// Is asked about one op at a time, and refuses with a reason. Null takes everything. The layouts
  /// of generated kernels are the generator's choice.
  graft_status (*supports)(graft_device*, const graft_region*, graft_terms*);
  graft_status (*prepare)(graft_device*, const graft_region*, graft_kernel**);
  /// May return before the work is done, if there is a stream. A kernel may be running on several.
  graft_status (*launch)(graft_device*, graft_kernel*, const graft_launch*);
  void (*release)(graft_device*, graft_kernel*);

  /// Optional, for the disk cache. The bytes must live as long as the kernel. `load` is only given
  /// what `save` gave under the same `identity`.
  graft_status (*save)(graft_device*, graft_kernel*, const void** bytes, size_t* count);
  graft_status (*load)(graft_device*, const void* bytes, size_t count, graft_kernel**);
} graft_provider;

// ---- Devices -----------------------------------------------------------------------------------

/// Users set it as `PLUGIN.NAME`.
typedef struct graft_option {
  const char* name;
  const char* fallback;
  const char* choices;  ///< Separated by spaces; null for any text.
  const char* help;
} graft_option;

typedef struct graft_settings {
  size_t size;
  int32_t index;               ///< Which of the plugin's devices.
  int32_t threads;             ///< How many host threads it may keep busy.
  const char* const* options;  ///< The value of each of the plugin's options, in order.
} graft_settings;

typedef struct graft_description {
  size_t size;
  const char* text;  ///< One line, for `graft devices`.
  size_t provider_count;
  const graft_provider* const* providers;  ///< The best first.
} graft_description;

typedef struct graft_plugin {
  size_t size;
  int32_t abi_major;  ///< GRAFT_ABI_MAJOR.
  const char* name;

  graft_status (*count)(int32_t* devices);
  /// Each session opens a device for itself, and frees all that it made there before it closes it.
  graft_status (*open)(const graft_settings*, graft_device**);
  void (*close)(graft_device*);
  const graft_description* (*describe)(graft_device*);

  /// `bytes` is never 0.
  graft_status (*allocate)(graft_device*, uint64_t bytes, graft_memory**);
  void (*free)(graft_device*, graft_memory*);
  /// With a null stream, a copy is complete when it returns. Otherwise it takes its turn there, and
  /// the engine leaves the host memory alone until it has seen the stream pass that point.
  graft_status (*upload)(graft_device*, graft_stream*, graft_buffer to, const void* from,
                         uint64_t bytes);
  graft_status (*download)(graft_device*, graft_stream*, void* to, graft_buffer from,
                           uint64_t bytes);

  // All that follows is optional.

  size_t option_count;
  const graft_option* options;

  /// For a device that computes in host memory, which spares all copies: a handle for memory that
  /// the engine owns. It is never freed. A tensor there is aligned to its element, except that the
  /// table of a generated gather may lie anywhere.
  graft_memory* (*wrap)(graft_device*, void* host_memory);

  /// Work on one stream runs in order. Without streams, every call is complete when it returns.
  graft_status (*create_stream)(graft_device*, graft_stream**);
  void (*destroy_stream)(graft_device*, graft_stream*);
  /// Waits for all of a stream's work, and reports any of it that failed.
  graft_status (*finish)(graft_device*, graft_stream*);
} graft_plugin;

/// The one symbol that a plugin exports. It may be called more than once.
__attribute__((visibility("default"))) const graft_plugin* graft_plugin_init(const graft_host*);

#ifdef __cplusplus
}
#endif
