// Every option of the engine. docs/options.md is made from this table.
#include "base/options.h"

namespace graft {

const std::vector<OptionSpec>& option_table() {
  using enum OptionSpec::Type;
  constexpr bool compiling = true;
  // clang-format off
  static const std::vector<OptionSpec> table = {
      {"device", text, "cpu", {},
       "Where to run: a name from `graft devices`, with `:N` for the Nth, or a plugin's path."},
      {"threads", count, "", {},
       "Threads for running and compiling. By default, the cores that this process may use."},
      {"precision", choice, "keep",
       {"keep", "mixed_fp16", "mixed_bf16", "fp16", "bf16", "fp32",
        "origin", "must_keep_origin_dtype", "force_fp16", "force_fp32", "cube_fp16in_fp32out",
        "allow_fp32_to_fp16", "allow_fp32_to_bf16", "allow_mix_precision", "allow_mix_precision_fp16",
        "allow_mix_precision_bf16", "mixed_float16", "mixed_bfloat16"},
       "`keep` never computes in a lower precision than the model says. The mixed modes narrow what is "
       "safe, and the next three all that they can. The rest are Ascend's, as is the name `precision_mode`.", compiling},
      {"precision_ops", list, "", {},
       "Exceptions, by op type or node, each with a list or a type: `Add=deny,/head/Gemm=fp32`.", compiling},
      {"modify_mixlist", path, "", {},
       "An Ascend file that changes the lists of a mixed mode.", compiling},
      {"customize_dtypes", path, "", {},
       "An Ascend file that gives op types and nodes their types.", compiling},
      {"overflow", choice, "auto", {"auto", "ieee", "saturate"},
       "Whether fp16 overflows to infinity, or stops at 65504. `auto` leaves the device as it is."},
      {"fusion", choice, "on", {"on", "off"},
       "Whether ops may share a kernel. `off` gives each its own, which helps to find a fault.", compiling},
      {"optimization", choice, "2", {"0", "1", "2"},
       "With 1, only rewrites are on, and no fusions or special kernels. With 0, none are.", compiling},
      {"switches", list, "", {},
       "Exceptions, by the names in `graft options --switches`: `conv-norm=off,winograd=off`.", compiling},
      {"fusion_switch_file", path, "", {},
       "An Ascend file of such exceptions.", compiling},
      {"order", choice, "model", {"model", "depth", "breadth"},
       "The order of the nodes: as in the model, branch by branch, or level by level.", compiling},
      {"math", choice, "fast", {"fast", "precise"},
       "With `precise`, functions such as exp and tanh are computed in f64, and rounded once.", compiling},
      {"math_ops", list, "", {},
       "Exceptions, by op type or node: `Softmax=precise`.", compiling},
      {"streams", choice, "4", {"1", "2", "3", "4"},
       "Of a run: one each for kernels, uploads, collectives and downloads. With fewer, the last share."},
      {"preprocess", list, "", {},
       "Makes an input an image of bytes: `format=nv12,size=640x480,crop=0:0:224:224,mean=124:116:104`.", compiling},
      {"aipp", path, "", {},
       "An Ascend file that does the same.", compiling},
      {"provider", choice, "auto", {"auto", "generated", "library", "graph"},
       "The kind of provider to try first. `auto` takes the cheapest for each op.", compiling},
      {"provider_ops", list, "", {},
       "Exceptions, by op type or node: `Conv=library,Add=generated`. A node beats its type. Names without a kind "
       "are the only ones that `provider` applies to.", compiling},
      {"host_ops", list, "", {},
       "Op types and nodes to run on the CPU, whatever the device: `Softmax,/head/Gemm`.", compiling},
      {"fallback", choice, "warn", {"warn", "allow", "error"},
       "What to do about work that the device cannot take: say so in a line, be quiet, or refuse."},
      {"deterministic", choice, "off", {"off", "on"},
       "Whether results must not depend, to the last bit, on the sizes that came before. Each size is "
       "then compiled by itself.", compiling},
      {"memory_limit", bytes, "none", {},
       "The most device memory that the engine allocates, for weights and work: `512MiB`."},
      {"timeout", seconds, "none", {},
       "Seconds after which a run fails. A compilation moves on after as long, or 5 s if that is more. "
       "With `none`, a kernel may compile for a minute, and a subgraph or another rank take half an hour."},
      {"rendezvous", text, "", {},
       "Where the ranks of a job meet, as `HOST:PORT` or `PORT`. By default, where their launcher says."},
      {"share", text, "", {},
       "Sessions with the same name here, and the same device, share equal weights and their arena."},
      {"cache_dir", path, "", {},
       "Where compiled kernels are kept. By default, `graft` under the XDG cache folder."},
      {"cache", choice, "on", {"on", "off", "read", "rebuild"},
       "Whether that folder is read and written, neither, only read, or only written."},
      {"cache_size", bytes, "1GiB", {},
       "Past this, the kernels that were used longest ago are removed, down to half of it."},
      {"plugin_path", path, "", {},
       "Folders to search for plugins before the installed ones, separated by colons."},
      {"custom_ops", path, "", {},
       "Plugins that register ops of their own: files, separated by colons."},
      {"diff", text, "", {},
       "A device to check each rewrite, kernel and collective against, as `graft diff` does."},
      {"check_overflow", choice, "off", {"off", "on"},
       "Whether a run fails at the first node that gives a NaN, an infinity or a saturated value."},
      {"check_replicas", choice, "off", {"off", "on"},
       "Whether a training step fails if the ranks' copies of a weight differ after it."},
      {"dump", choice, "off", {"off", "tensors", "stats"},
       "Whether the tensors of each kernel are saved, or only their statistics."},
      {"dump_side", choice, "outputs", {"outputs", "inputs", "both"},
       "Which of them."},
      {"dump_steps", list, "", {},
       "The runs or training steps to dump, counted from 0: `0,3-5`. By default, all."},
      {"dump_ops", list, "", {},
       "The op types and nodes to dump, each of which gets its own kernels. By default, all kernels."},
      {"debug", choice, "off", {"off", "sources", "symbols", "bounds"},
       "Keeps the kernels' sources and the inputs of one that fails; also compiles with symbols; also "
       "checks that no kernel writes outside its buffers."},
      {"profile", choice, "off", {"off", "on"},
       "Whether a trace for Perfetto and a summary by node are written."},
      {"debug_dir", path, "graft-debug", {},
       "Where dumps, sources and profiles go, in a folder for each rank."},
  };
  // clang-format on
  return table;
}

}  // namespace graft
