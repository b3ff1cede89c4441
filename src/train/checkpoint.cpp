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

struct Manifest {
  Counters counters;
  std::string position, file, file_checksum;

  nlohmann::ordered_json fields() const {
    return {{"format", format},
            {"version", version},
            {"tensors", file},
            {"tensors_checksum", file_checksum},
            {"batches", counters.batches},
            {"updates", counters.updates},
            {"skipped", counters.skipped},
            {"accumulated", counters.accumulated},
            {"has_overflowed", counters.has_overflowed},
            {"loss_scale", counters.loss_scale},
            {"calm_updates", counters.calm_updates},
            {"seed", static_cast<int64_t>(counters.seed)},
            {"position", position}};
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
      json.at("position").string(),
      fs::path(json.at("tensors").string()).filename(),
      json.at("tensors_checksum").string()};
  if (json.at("checksum").string() != manifest.checksum())
    throw bad_input("it is damaged: it does not match its checksum");
  return manifest;
}

std::shared_ptr<const FileBytes> open_tensors(const fs::path& folder, const Manifest& manifest) {
  auto file = FileBytes::open(folder / manifest.file);
  if (digest(file->bytes()) != manifest.file_checksum)
    throw bad_input("'{}' is damaged or truncated: it does not match its checksum", manifest.file);
  return file;
}

std::optional<Manifest> if_whole(const fs::path& path) try {
  Manifest manifest = read_manifest(path);
  open_tensors(path.parent_path(), manifest);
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

}  // namespace

void write_checkpoint(const std::string& folder, const Checkpoint& checkpoint) {
  const fs::path home = folder;
  std::error_code error;
  fs::create_directories(home, error);
  if (error) throw bad_input("cannot make the folder '{}': {}", folder, error.message());
  for (const char* name : {latest, previous}) refuse_foreign(home / name);

  std::optional<Manifest> last = if_whole(home / latest);
  const bool last_is_latest = last.has_value();
  if (!last) last = if_whole(home / previous);
  Manifest manifest{checkpoint.counters, checkpoint.position};
  for (int serial = 0; manifest.file.empty() || fs::exists(home / manifest.file, error); ++serial)
    manifest.file = sformat("graft-state-{}-{}.safetensors", checkpoint.counters.batches, serial);
  try {
    write_durably(home / manifest.file,
                  [&](const Sink& sink) { write_safetensors(checkpoint.tensors, sink); });
    manifest.file_checksum = digest(FileBytes::open(home / manifest.file)->bytes());
    if (last_is_latest) last->write(home / previous);
    manifest.write(home / latest);
  } catch (const Error& fault) {
    throw last ? fault.remedy("make room, and save again: the last checkpoint is intact") : fault;
  }
  tidy(home, {manifest.file, last ? last->file : ""});
}

Checkpoint read_checkpoint(const std::string& path) {
  std::error_code error;
  const bool is_manifest = fs::is_regular_file(path, error);
  const fs::path file = is_manifest ? fs::path(path) : fs::path(path) / latest;
  if (!is_manifest && !has_checkpoint(path))
    throw bad_input("there is no checkpoint in '{}'", path)
        .remedy("a folder that a trainer has saved to");
  try {
    const Manifest manifest = read_manifest(file);
    return {manifest.counters, manifest.position,
            read_safetensors(open_tensors(file.parent_path(), manifest))};
  } catch (const Error& fault) {
    const fs::path before = file.parent_path() / previous;
    throw(if_whole(before)
              ? fault.remedy(sformat("load '{}', the checkpoint before it", before.string()))
              : fault)
        .at(file);
  }
}

bool has_checkpoint(const std::string& folder) {
  std::error_code error;
  return fs::exists(fs::path(folder) / latest, error) ||
         fs::exists(fs::path(folder) / previous, error);
}

}  // namespace graft
