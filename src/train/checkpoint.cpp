#include "train/checkpoint.h"

#include <filesystem>
#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "base/hash.h"
#include "base/json.h"
#include "base/text.h"

namespace graft {
namespace {

namespace fs = std::filesystem;

constexpr int64_t version = 1;
constexpr const char* format = "graft checkpoint";
constexpr const char* latest = "manifest.json";
constexpr const char* previous = "previous.json";
constexpr size_t most_manifest_mebibytes = 64;
/// Beside a tensor that is not whole, one under this and its name tells where it belongs.
constexpr std::string_view place_prefix = "placement/";

struct File {
  int64_t rank;
  std::string name, checksum;
};

struct Manifest {
  Counters counters;
  std::string position, strategy;
  std::vector<File> files;  ///< Rank 0 always has one.

  nlohmann::ordered_json fields() const {
    nlohmann::ordered_json all = {{"format", format},
                                  {"version", version},
                                  {"tensors", files[0].name},
                                  {"tensors_checksum", files[0].checksum},
                                  {"batches", counters.batches},
                                  {"updates", counters.updates},
                                  {"skipped", counters.skipped},
                                  {"accumulated", counters.accumulated},
                                  {"has_overflowed", counters.has_overflowed},
                                  {"loss_scale", counters.loss_scale},
                                  {"calm_updates", counters.calm_updates},
                                  {"seed", static_cast<int64_t>(counters.seed)},
                                  {"position", position}};
    if (files.size() > 1) all["strategy"] = strategy;
    for (const auto& [rank, name, checksum] : std::span(files).subspan(1))
      all["shards"].push_back({{"rank", rank}, {"tensors", name}, {"tensors_checksum", checksum}});
    return all;
  }
  std::string checksum() const { return digest(fields().dump()); }

  void write(const fs::path& path) const {
    nlohmann::ordered_json all = fields();
    all["checksum"] = checksum();
    write_durably(path, [&](const Sink& sink) { sink(all.dump(2) + "\n"); });
  }
};

Manifest read_manifest(const fs::path& path) {
  const JsonValue json = JsonValue::parse(read_text(path, "a manifest", most_manifest_mebibytes));
  if (json.at("format").string() != format) throw json.at("format").mistaken_for(format);
  if (const int64_t own = json.at("version").integer(); own != version)
    throw bad_input("it has the version {}, and this graft reads only {}", own, version);
  const auto integer = [&](std::string_view key) { return json.at(key).integer(); };
  Manifest manifest{
      {{integer("batches"), integer("updates"), integer("skipped"), json.at("loss_scale").number()},
       static_cast<uint64_t>(integer("seed")),
       integer("accumulated"),
       integer("calm_updates"),
       json.at("has_overflowed").boolean()},
      json.at("position").string()};
  const auto add_file = [&](int64_t rank, const JsonValue& entry) {
    manifest.files.push_back({rank, fs::path(entry.at("tensors").string()).filename(),
                              entry.at("tensors_checksum").string()});
  };
  add_file(0, json);
  if (const std::optional<JsonValue> shards = json.find("shards")) {
    manifest.strategy = json.at("strategy").string();
    for (const JsonValue& shard : shards->items()) add_file(shard.at("rank").integer(), shard);
  }
  if (json.at("checksum").string() != manifest.checksum())
    throw bad_input("it is damaged: it does not match its checksum");
  return manifest;
}

std::string checksum_of(const FileBytes& content) { return digest(content.bytes()); }

void verify(const File& file, const FileBytes& content) {
  if (checksum_of(content) != file.checksum)
    throw bad_input("'{}' is damaged or truncated: it does not match its checksum", file.name);
}

std::optional<Manifest> if_whole(const fs::path& path) try {
  Manifest manifest = read_manifest(path);
  for (const File& file : manifest.files)
    verify(file, *FileBytes::open(path.parent_path() / file.name));
  return manifest;
} catch (const Error&) {
  return std::nullopt;
}

/// Removes the tensors that no manifest names, and what an interrupted save has left.
void tidy(const fs::path& folder, const std::set<std::string>& needed) {
  const auto is_ours = [](const std::string& name) {
    return std::ranges::any_of(
        std::array{"graft-state-*-*.safetensors", "graft-state-*-*.safetensors.*.tmp",
                   "manifest.json.*.tmp", "previous.json.*.tmp"},
        [&](const char* pattern) { return matches_pattern(name, pattern); });
  };
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored))
    if (const std::string name = entry.path().filename(); is_ours(name) && !needed.contains(name))
      fs::remove(entry.path(), ignored);
}

void refuse_foreign(const fs::path& path) {
  std::optional<JsonValue> json;
  try {
    json = JsonValue::parse(read_text(path, "a manifest", most_manifest_mebibytes));
  } catch (const Error&) {
    return;  // It is missing, or one of ours that is damaged.
  }
  if (!json->is(JsonValue::Kind::object) ||
      !(json->find("tensors_checksum") || json->find("calm_updates")))
    throw bad_input("'{}' belongs to something else", path.string()).remedy("a folder of its own");
}

/// Rank 0's part in a save.
class Clerk {
 public:
  explicit Clerk(fs::path home) : home_(std::move(home)) {}

  /// Gives the start of the new files' names.
  std::string begin(int64_t batches) {
    std::error_code error;
    fs::create_directories(home_, error);
    if (error) throw bad_input("cannot make the folder '{}': {}", home_.string(), error.message());
    for (const char* name : {latest, previous}) refuse_foreign(home_ / name);
    last_ = if_whole(home_ / latest);
    last_is_latest_ = last_.has_value();
    if (!last_) last_ = if_whole(home_ / previous);
    for (int serial = 0;; ++serial)
      if (std::string stem = sformat("graft-state-{}-{}", batches, serial);
          !fs::exists(home_ / file_name(stem, 0), error))
        return stem;
  }

  void end(const Manifest& manifest) const {
    std::set<std::string> needed;
    for (const File& file : manifest.files)
      if (std::error_code error; !fs::exists(home_ / *needed.insert(file.name).first, error))
        throw bad_input("rank 0 does not see what rank {} has saved in '{}'", file.rank,
                        home_.string())
            .remedy("one folder, on a file system that all ranks share");
    if (last_ && last_is_latest_) last_->write(home_ / previous);
    manifest.write(home_ / latest);
    for (const File& file : last_ ? last_->files : std::vector<File>()) needed.insert(file.name);
    tidy(home_, needed);
  }

  bool has_earlier() const { return last_.has_value(); }
  static std::string file_name(const std::string& stem, int64_t rank) {
    return rank == 0 ? stem + ".safetensors" : sformat("{}-rank{}.safetensors", stem, rank);
  }

 private:
  const fs::path home_;
  std::optional<Manifest> last_;
  bool last_is_latest_ = false;
};

void add_tensors(Checkpoint& checkpoint, int64_t rank, const NamedTensors& tensors) {
  for (const auto& [name, tensor] : tensors) {
    if (!is_float(tensor.dtype())) continue;
    const auto place = tensors.find(std::string(place_prefix) + name);
    const Piece piece = place != tensors.end() && !is_float(place->second.dtype())
                            ? Piece::decoded(place->second)
                            : Piece{tensor.shape()};
    std::vector<Checkpoint::Stored>& all = checkpoint.tensors[name];
    all.push_back({rank, piece, tensor});
    const Piece& first = all[0].piece;
    if (piece.shape() != tensor.shape() || tensor.dtype() != all[0].tensor.dtype() ||
        piece != Piece{first.whole, first.axis, first.groups, piece.part, first.parts, piece.shard,
                       first.shards})
      throw bad_input("it is damaged: the pieces of '{}' do not fit together", name);
  }
}

Checkpoint read_files(const Job& job, const fs::path& folder, const Manifest& manifest) {
  Checkpoint checkpoint{manifest.counters, manifest.position, manifest.strategy};
  for (int64_t i = 0; const File& file : manifest.files) {
    const auto content = FileBytes::open(folder / file.name);
    if (i++ % job.size() == job.rank()) verify(file, *content);
    add_tensors(checkpoint, file.rank, read_safetensors(content));
  }
  for (const auto& [name, all] : checkpoint.tensors) {
    std::set<Piece> pieces;
    for (const Checkpoint::Stored& each : all) pieces.insert(each.piece);
    if (std::ssize(pieces) != all[0].piece.parts * all[0].piece.shards)
      throw bad_input("it is damaged: it lacks a piece of '{}'", name);
  }
  return checkpoint;
}

}  // namespace

Tensor Checkpoint::whole(const std::string& name) const {
  const std::vector<Stored>& all = tensors.at(name);
  if (all.size() == 1) return all[0].tensor;
  std::map<Piece, std::vector<Tensor>> versions;
  for (const Stored& each : all) versions[each.piece].push_back(each.tensor);
  Tensor result(all[0].tensor.dtype(), all[0].piece.whole);
  for (const auto& [piece, some] : versions) {
    std::vector<double> mean(some.size() > 1 ? some[0].count() : 0);
    for (size_t i = 0; i < some.size() && !mean.empty(); ++i)
      std::ranges::transform(mean, elements<double>(some[i]), mean.begin(),
                             [count = static_cast<double>(some.size())](double sum, double x) {
                               return sum + x / count;
                             });
    piece.put_into(result, mean.empty() ? some[0] : tensor_of(result.dtype(), piece.shape(), mean));
  }
  return result;
}

void write_checkpoint(Job& job, const std::string& folder, const Checkpoint& checkpoint) {
  const fs::path home = folder;
  Clerk clerk(home);
  const bool is_clerk = job.rank() == 0;
  const std::string stem = job.together(
      "save", [&] { return is_clerk ? clerk.begin(checkpoint.counters.batches) : ""; })[0];
  NamedTensors own;
  for (const auto& [name, all] : checkpoint.tensors) {
    own[name] = all[0].tensor;
    if (!all[0].piece.is_whole()) own[std::string(place_prefix) + name] = all[0].piece.encoded();
  }
  try {
    const std::vector<std::string> checksums = job.together("the files of a checkpoint", [&] {
      if (own.empty() && !is_clerk) return std::string();
      std::error_code ignored;
      fs::create_directories(home, ignored);  // Then rank 0 can tell if it is not the same one.
      const fs::path path = home / Clerk::file_name(stem, job.rank());
      write_durably(path, [&](const Sink& sink) { write_safetensors(own, sink); });
      return checksum_of(*FileBytes::open(path));
    });
    Manifest manifest{checkpoint.counters, checkpoint.position, checkpoint.strategy};
    for (int64_t rank = 0; rank < job.size(); ++rank)
      if (!checksums[rank].empty())
        manifest.files.push_back({rank, Clerk::file_name(stem, rank), checksums[rank]});
    job.together("the manifest of a checkpoint", [&] {
      if (is_clerk) clerk.end(manifest);
      return "";
    });
  } catch (const Error& fault) {
    throw clerk.has_earlier() && !job.has_failed()
        ? fault.remedy("make room, and save again: the last checkpoint is intact")
        : fault;
  }
}

Checkpoint read_checkpoint(Job& job, const std::string& path) {
  Checkpoint checkpoint;
  const std::vector<std::string> seen = job.together("load", [&] {
    std::error_code error;
    const bool is_manifest = fs::is_regular_file(path, error);
    const fs::path file = is_manifest ? fs::path(path) : fs::path(path) / latest;
    if (!is_manifest && !has_checkpoint(path))
      throw bad_input("there is no checkpoint in '{}'", path)
          .remedy("a folder that a trainer has saved to");
    try {
      const Manifest manifest = read_manifest(file);
      checkpoint = read_files(job, file.parent_path(), manifest);
      return manifest.checksum();
    } catch (const Error& fault) {
      const fs::path before = file.parent_path() / previous;
      throw(if_whole(before)
                ? fault.remedy(sformat("load '{}', the checkpoint before it", before.string()))
                : fault)
          .at(file);
    }
  });
  if (const int64_t other = first_to_differ(seen); other < job.size())
    throw bad_input("rank {} has been given another checkpoint than rank 0", other)
        .remedy("one folder, on a file system that all ranks share");
  return checkpoint;
}

bool has_checkpoint(const std::string& folder) {
  std::error_code error;
  return fs::exists(fs::path(folder) / latest, error) ||
         fs::exists(fs::path(folder) / previous, error);
}

}  // namespace graft
