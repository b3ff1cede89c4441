// The C ABI between graft and a device. A plugin is a shared library that exports
// `graft_plugin_init` and links to nothing of graft's.
//
// Versions. A struct that starts with `size` only ever grows at its end: set `size` to its
//   `sizeof`, and read no field that lies past the `size` you are given. A null function is one
//   that the plugin does not have. Only a new major version may break any of this.
// Errors. A call that fails returns `host->fail(status, "why")`. No exception may cross the ABI.
// Threads. Any call may come from any thread, and several at once. Only the calls that name one
//   stream never overlap. See `bind`.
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
  /// The engine frees what it has cached, and repeats an `allocate`, `prepare` or `launch`.
  GRAFT_OUT_OF_MEMORY
} graft_status;

// A plugin defines these as it likes. The engine only passes the pointers back.
typedef struct graft_device graft_device;
typedef struct graft_memory graft_memory;
typedef struct graft_stream graft_stream;
typedef struct graft_event graft_event;
typedef struct graft_kernel graft_kernel;
typedef struct graft_group graft_group;

/// A place in device memory.
typedef struct graft_buffer {
  graft_memory* memory;
  uint64_t offset;
} graft_buffer;

/// An op that models may use by name. The fields are those of `CustomOp` in custom.h, and
/// docs/custom-ops.md explains them. Null is empty.
typedef struct graft_custom_op {
  size_t size;
  const char* name;
  const char* signature;
  const char* decomposition;
  const char* type_rule;
  const char* gradient;
  const char* vector_kernel;
  const char* group_kernel;
  const char* example;
} graft_custom_op;

/// What the engine does for a plugin. It lives as long as the process.
typedef struct graft_host {
  size_t size;
  /// Records a printf-style message for this thread's current call, and returns `status`.
  graft_status (*fail)(graft_status status, const char* format, ...);
  /// Runs a compiler as a process of its own, so that it may crash or hang. `command` ends with
  /// null, and goes through no shell. A word "{source}EXT" in it becomes a file that ends in EXT
  /// and holds `source`; a word "{output}EXT", the file that it must write. Gives that file's
  /// bytes, to be passed to `free()`. A failure is recorded as by `fail`, with the start of the
  /// compiler's log.
  graft_status (*run_compiler)(const char* const* command, const void* source, size_t source_count,
                               void** output, size_t* output_count);
  /// To be called from `graft_plugin_init`. If the op is refused, the plugin fails to load.
  graft_status (*register_op)(const graft_custom_op*);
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
/// to its full size with zeros: a kernel may count on those in its inputs, and must write them in
/// its outputs. A struct of all zeros means row-major.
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
  /// Its elements, in its layout and in host memory, if it is a constant of at most 4096. When a
  /// provider with GRAFT_OWNS_WEIGHTS prepares, every weight has them. Otherwise null.
  const void* constant;
  /// Not 0 for a weight: a value that is the same at every launch. Among the kernels that are
  /// alive, weights with the same number are equal.
  uint64_t weight;
} graft_value;

/// An integer or a type is a list of one. docs/device-ops.md gives each op's attributes.
typedef struct graft_attribute {
  const char* name;
  size_t count;
  const int64_t* integers;
  double real;
  const char* text;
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
  /// When a provider with GRAFT_WANTS_ONNX prepares it: a model whose inputs and outputs are the
  /// region's, in order, except that the weights which the provider owns are initializers.
  const void* onnx;
  size_t onnx_count;
} graft_region;

// ---- Providers: the ways in which a device computes --------------------------------------------

typedef enum graft_provider_kind {
  GRAFT_LIBRARY,    ///< A region is one op, with an epilogue if it takes one.
  GRAFT_GENERATED,  ///< A region is a fused kernel, and comes with its source.
  GRAFT_GRAPH       ///< A region is a whole subgraph.
} graft_provider_kind;

/// The habits of a `library` or `graph` provider. An engine that does not know one of them, or the
/// provider's kind, leaves that provider out.
enum {
  /// It is never shown GRAFT_VARIES. Other sizes are prepared anew.
  GRAFT_STATIC_SHAPES = 1,
  /// `prepare` copies the weights that it needs. At a launch their buffers are null.
  GRAFT_OWNS_WEIGHTS = 2,
  /// At a launch the outputs' buffers are null, and it fills in `allocated`.
  GRAFT_ALLOCATES_OUTPUTS = 4,
  GRAFT_WANTS_ONNX = 8,
  /// `supports` is also asked about a chain of ops that it took one by one. Each is the only reader
  /// of the one before, and keeps its shape. The layouts are settled by then, and terms are
  /// ignored.
  GRAFT_TAKES_EPILOGUES = 16,
  /// It is only asked if the user wants its kind, or the providers before it refuse.
  GRAFT_LAST_RESORT = 32
};

/// What generated source is tuned for: cores with vector registers, or with a `group_size`, units
/// that run work-groups.
typedef struct graft_target {
  size_t size;
  int32_t vector_bytes;  ///< A power of two, from 4 to 256.
  int32_t registers;     ///< Vector registers.
  int32_t workers;       ///< Tasks that run at once.
  int64_t cache_bytes;   ///< The largest cache that a worker has to itself.
  /// C text that defines some of the `gk_` primitives as macros, in place of the portable ones.
  const char* prelude;

  /// The most items in a work-group. The source is then in what the GPUs' dialects of C share,
  /// and the prelude must supply the rest: see docs/devices.md. `vector_bytes` is what an item
  /// should load at once, and `registers` counts such vectors.
  int32_t group_size;
  int32_t lockstep;     ///< Items that advance together, as in a warp. 1 where they take turns.
  int64_t local_bytes;  ///< The memory that the items of a group may share.
} graft_target;

/// The type of `graft_main`. A launch calls it once for each task, in any order and on any worker.
/// Tasks that run at once need different `scratch`.
///
/// For work-groups it is a kernel instead, and a task is a group. Each of the launch's `buffers`,
/// then its `scratch` and its `status`, is two arguments: the memory, which may be null, and a
/// uint64 offset. Each of its `symbols` is one more.
typedef void graft_main_function(void* const* buffers, const int64_t* symbols, int64_t task,
                                 int64_t tasks, void* scratch, int64_t* status);

/// The terms on which a provider takes an op. They arrive zeroed: row-major, at the usual cost.
typedef struct graft_terms {
  size_t size;
  /// One for each operand and result, to fill in. The engine converts to them. It asks several
  /// times, showing the layouts that the op's neighbours have, and picks among the answers: to
  /// accept one, copy it here. Arrays of the plugin's own must last until its next call on this
  /// thread.
  graft_layout* operand_layouts;
  graft_layout* result_layouts;
  /// Its time, as a multiple of what the device's `graft_speeds` predict; 0 counts as 1. The
  /// cheapest provider gets the op, and of equals the first, unless another saves more in
  /// conversions.
  double cost;
} graft_terms;

typedef struct graft_launch {
  size_t size;
  graft_stream* stream;
  /// The region's inputs, then its outputs. No output overlaps another buffer, but see `in_place`.
  size_t buffer_count;
  const graft_buffer* buffers;
  /// The region with this launch's sizes. Null for a `generated` provider, which has the rest.
  const graft_region* region;
  size_t symbol_count;
  const int64_t* symbols;
  int64_t tasks;
  /// The workspace. Of a generated kernel, worker `w` has `scratch_bytes`, from `w *
  /// scratch_bytes`.
  graft_buffer scratch;
  uint64_t scratch_bytes;
  /// Three zeroed int64 for a kernel that picks by index. It clamps a bad index, and stores here
  /// the op's number among the region's that pick (from 1), the index, and the size of the axis.
  graft_buffer status;
  /// With GRAFT_ALLOCATES_OUTPUTS: one for each output, to fill in. The engine will `free` them.
  graft_memory** allocated;
  /// So many outputs of a generated kernel may be given the very buffer of an input. The kernel was
  /// written for that.
  size_t in_place;
  int64_t group_size;  ///< The items in each task, if the target has work-groups.
} graft_launch;

typedef struct graft_provider {
  size_t size;
  const char* name;
  graft_provider_kind kind;
  const graft_target* target;  ///< Of a `generated` provider.
  /// All that saved kernels depend on besides their source, such as the compiler and the chip.
  const char* identity;

  /// Is asked about one op at a time, and refuses with a reason. Null takes everything. Later
  /// engines may have new ops and types, so a `library` or `graph` provider must refuse those that
  /// it does not know. A `generated` one only refuses what its chip cannot do; layouts are the
  /// generator's choice.
  graft_status (*supports)(graft_device*, const graft_region*, graft_terms*);
  /// If it fails or takes too long, the region goes to the next provider. Each call has a thread of
  /// its own, which is left to go on if it is late. A crash here is the process's: see
  /// `run_compiler`.
  graft_status (*prepare)(graft_device*, const graft_region*, graft_kernel**);
  /// May return before the work is done, if there is a stream. A kernel may be running on several.
  graft_status (*launch)(graft_device*, graft_kernel*, const graft_launch*);
  void (*release)(graft_device*, graft_kernel*);

  // All that follows is optional.

  /// For the disk cache of generated kernels, and for compiled models. The bytes must live as long
  /// as the kernel. `load` is only given what `save` gave under the same `identity`, or see
  /// `needs`.
  graft_status (*save)(graft_device*, graft_kernel*, const void** bytes, size_t* count);
  graft_status (*load)(graft_device*, const void* bytes, size_t count, graft_kernel**);

  uint32_t habits;
  /// The scratch memory that a `library` or `graph` kernel needs, for the sizes in this region.
  graft_status (*workspace)(graft_device*, graft_kernel*, const graft_region*, uint64_t* bytes);

  /// Words with spaces between them: what its saved kernels need of a chip, and what this chip has.
  /// A compiled model then loads wherever all its needs are offered, whatever the `identity`.
  const char* needs;
  const char* offers;
} graft_provider;

// ---- Collectives: what the devices of several processes do together ----------------------------

/// In brackets, the elements in `from` and `to`, in a group of n.
typedef enum graft_collective_kind {
  GRAFT_BROADCAST,       ///< (count, count). Only the root's `from` is read.
  GRAFT_ALL_REDUCE,      ///< (count, count). Every rank must get the very same bits.
  GRAFT_REDUCE,          ///< (count, count). Only the root's `to` is looked at.
  GRAFT_ALL_GATHER,      ///< (count, n * count).
  GRAFT_REDUCE_SCATTER,  ///< (n * count, count).
  GRAFT_ALL_TO_ALL,      ///< (n * count, n * count).
  GRAFT_SEND,            ///< (count, none), to `root`. The group is these two ranks.
  GRAFT_RECEIVE          ///< (none, count), from `root`.
} graft_collective_kind;

typedef enum graft_reduction { GRAFT_SUM, GRAFT_MAX, GRAFT_MIN, GRAFT_PRODUCT } graft_reduction;

typedef struct graft_collective {
  size_t size;
  graft_collective_kind kind;
  graft_reduction reduction;
  graft_dtype dtype;
  uint64_t count;         ///< Never 0.
  int64_t root;           ///< A position in the group.
  graft_buffer from, to;  ///< They do not overlap.
} graft_collective;

/// It has room for the unique id of NCCL, and for the root info of HCCL.
#define GRAFT_GROUP_NAME_BYTES 8192

typedef struct graft_membership {
  size_t size;
  const void* name;  ///< What `name_group` wrote, on the group's first rank.
  size_t rank_count;
  const int64_t* ranks;    ///< Their numbers in the job.
  int64_t self;            ///< A position among those.
  const char* rank_table;  ///< The JSON in the job's RANK_TABLE_FILE, or null.
} graft_membership;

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
  int32_t wants_symbols;       ///< Not 0 if kernels are to be compiled for a debugger.
} graft_settings;

/// Rough figures, by which the engine keeps work on the host that would not pay for its transfers.
/// If they are zero, the device gets all that it takes.
typedef struct graft_speeds {
  double flops;             ///< Operations per second, in matmuls and convolutions.
  double memory_bytes;      ///< Per second, in kernels.
  double transfer_bytes;    ///< Per second, to or from the host.
  double transfer_seconds;  ///< What even the smallest transfer takes.
} graft_speeds;

/// A layout of the device's own, for tensors of one rank. Reports call it by its name.
typedef struct graft_named_layout {
  size_t size;
  const char* name;
  size_t rank;
  graft_layout layout;
} graft_named_layout;

typedef struct graft_description {
  size_t size;
  const char* text;  ///< One line, for `graft devices`.
  size_t provider_count;
  const graft_provider* const* providers;  ///< The best first.
  graft_speeds speeds;
  const char* warning;  ///< Is shown when a session first compiles. Usually null.
  int32_t dlpack_type;  ///< Its DLDeviceType, if it has `export_memory` and `import_memory`.
  size_t layout_count;
  const graft_named_layout* const* layouts;
  /// The most bytes that `allocate` gives at once, or 0. Larger arenas are taken in pieces.
  uint64_t largest_allocation;
} graft_description;

/// What a finite number becomes that is too large for fp16.
typedef enum graft_overflow_mode {
  GRAFT_OVERFLOW_IEEE,     ///< An infinity.
  GRAFT_OVERFLOW_SATURATE  ///< The largest that there is, which only `take_overflow` gives away.
} graft_overflow_mode;

/// Who is to read shared memory.
typedef enum graft_reach {
  GRAFT_REACH_PROCESS,  ///< Another process on this machine.
  GRAFT_REACH_REMOTE    ///< Another device, over the interconnect that it is registered with.
} graft_reach;

#define GRAFT_TICKET_BYTES 256

typedef struct graft_plugin {
  size_t size;
  int32_t abi_major;  ///< GRAFT_ABI_MAJOR.
  const char* name;

  graft_status (*count)(int32_t* devices);
  /// A device may be open several times. All that was made on one is released before it is closed.
  graft_status (*open)(const graft_settings*, graft_device**);
  void (*close)(graft_device*);
  const graft_description* (*describe)(graft_device*);

  /// `bytes` is never 0.
  graft_status (*allocate)(graft_device*, uint64_t bytes, graft_memory**);
  /// No unfinished work uses the memory. The same goes for all else that the engine releases.
  void (*free)(graft_device*, graft_memory*);
  /// With a null stream, a copy waits for no other work, and is complete when it returns. Otherwise
  /// it takes its turn there, the host memory is pinned if the plugin can pin, and the engine
  /// leaves that memory alone until it has seen the stream pass that point. `bytes` is never 0.
  graft_status (*upload)(graft_device*, graft_stream*, graft_buffer to, const void* from,
                         uint64_t bytes);
  graft_status (*download)(graft_device*, graft_stream*, void* to, graft_buffer from,
                           uint64_t bytes);

  // All that follows is optional.

  size_t option_count;
  const graft_option* options;

  /// For a device that computes in host memory, which spares all copies: a handle for memory that
  /// the engine owns. It is never freed. A tensor there is aligned to its element, except that the
  /// table of a generated gather may lie anywhere. Such a device is given no streams.
  graft_memory* (*wrap)(graft_device*, void* host_memory);

  /// These six come together. Work on one stream runs in order, and streams are ordered only by
  /// events. Without them, every call is complete when it returns.
  graft_status (*create_stream)(graft_device*, graft_stream**);
  void (*destroy_stream)(graft_device*, graft_stream*);
  /// Makes an event that passes once all that is on the stream so far has ended.
  graft_status (*record)(graft_device*, graft_stream*, graft_event**);
  /// Holds back the stream's later work until the event has passed. With a null stream, it blocks
  /// the caller instead. It then fails if any work before the event did, once that has all ended.
  graft_status (*wait)(graft_device*, graft_stream*, graft_event*);
  /// Whether a `wait` with a null stream would return at once.
  int32_t (*has_passed)(graft_device*, graft_event*);
  /// The event may be yet to pass, and streams may be waiting for it.
  void (*release_event)(graft_device*, graft_event*);
  /// After a timeout: stops and drops the work of every stream, so that every event passes. Without
  /// it, the engine can never release anything on that device.
  void (*cancel)(graft_device*);

  /// Host memory for copies on a stream, aligned as by `allocate`.
  graft_status (*allocate_pinned)(graft_device*, uint64_t bytes, void** host_memory);
  void (*free_pinned)(graft_device*, void* host_memory);

  /// Makes the device the calling thread's current one. It precedes every call that names a device.
  void (*bind)(graft_device*);
  /// All the device memory that is allocated, by the engine or the plugin. It shows up leaks.
  uint64_t (*bytes_in_use)(graft_device*);

  /// To and from the `data` of a DLPack tensor. Imported memory is never freed, and is null if it
  /// is not this device's. The engine may add an offset to what is exported.
  void* (*export_memory)(graft_device*, graft_memory*);
  graft_memory* (*import_memory)(graft_device*, void* data);

  /// A run is about to return, so host threads that spin for the next launch should sleep. It must
  /// be quick. Other runs may be going on, and work on streams may be unfinished.
  void (*rest)(graft_device*);

  /// Is called between `open` and `describe`, if the user names a mode. It may refuse.
  graft_status (*set_overflow_mode)(graft_device*, graft_overflow_mode);
  /// Gives the mode, and whether a kernel has saturated since the last call, which it then forgets.
  /// The work that is asked about has ended. Without this call, the mode is GRAFT_OVERFLOW_IEEE.
  graft_status (*take_overflow)(graft_device*, graft_overflow_mode* mode, int32_t* has_saturated);

  /// These four come together. Without them, collectives go through the host. `name` has
  /// GRAFT_GROUP_NAME_BYTES, and the engine takes it to the other ranks.
  graft_status (*name_group)(graft_device*, void* name);
  /// It may wait for the others, who are all about to call it.
  graft_status (*join_group)(graft_device*, const graft_membership*, graft_group**);
  void (*leave_group)(graft_device*, graft_group*);
  /// A group's ranks start the same ones, in the same order. If one of them dies or stalls, the
  /// engine finds out by itself, and calls `cancel`.
  graft_status (*collective)(graft_device*, graft_group*, graft_stream*, const graft_collective*);
  /// Is shown a kind, a reduction and a type. What it refuses goes through the host.
  graft_status (*takes_collective)(graft_device*, const graft_collective*);

  /// Follows each call that `bind` preceded, `close` too, to give the thread its former device
  /// back.
  void (*unbind)(void);

  /// As `open`, for a kind of chip that need not be there. `chip` is the user's text, and may be
  /// empty. The device is never bound, and only has to describe itself, to be closed, and to have
  /// its providers support, prepare, save and release.
  graft_status (*open_target)(const graft_settings*, const char* chip, graft_device**);

  /// These three come together. The first is as `allocate`, and also writes a ticket, for which
  /// the second gives the same memory to a reader until the owner lets go. With `wrap`, `*memory`
  /// is the host's address.
  graft_status (*allocate_shared)(graft_device*, uint64_t bytes, graft_reach, void* ticket,
                                  graft_memory** memory);
  graft_status (*open_shared)(graft_device*, uint64_t bytes, const void* ticket,
                              graft_memory** memory);
  void (*free_shared)(graft_device*, graft_memory*);
} graft_plugin;

/// The one symbol that a plugin exports. It may be called more than once. One that only registers
/// ops, for the option `custom_ops`, gives null.
__attribute__((visibility("default"))) const graft_plugin* graft_plugin_init(const graft_host*);

#ifdef __cplusplus
}
#endif
