#include "base/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <map>
#include <mutex>
#include <system_error>

#include "base/error.h"
#include "base/fork.h"
#include "base/system.h"

namespace graft {
namespace {

constexpr int64_t mapping_threshold = int64_t{4} << 20;
constexpr size_t stream_limit = size_t{2} << 30;

std::string stamp_of(const struct stat& status) {
  return sformat("{} {}.{}", status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
}

/// Dropping pages that no file backs would zero them, so every mapping is on record.
struct Mappings {
  ForkSafeMutex mutex;
  std::map<uintptr_t, uintptr_t> start_by_end;
};

Mappings& mappings() {
  static auto* const all = new Mappings;  // Never destroyed: sessions may outlive `main`.
  return *all;
}

uintptr_t address(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

std::string read_all(int descriptor, const std::string& path) {
  std::string bytes;
  std::array<char, 1 << 16> chunk{};
  while (const ssize_t count = read(descriptor, chunk.data(), chunk.size())) {
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) throw bad_input("cannot read '{}': {}", path, system_message());
    bytes.append(chunk.data(), static_cast<size_t>(count));
    if (bytes.size() > stream_limit)
      throw bad_input("'{}' is a stream of over 2 GiB", path).remedy("save it as a file first");
  }
  return bytes;
}

/// Messages call the file by `name`, here and in the next.
void fill_file(const std::string& path, const std::string& name,
               const std::function<void(const Sink&)>& write) {
  std::ofstream out(path, std::ios::binary);
  const auto check = [&] {
    if (!out) throw failure("cannot write '{}': {}", name, system_message());
  };
  write([&](std::string_view bytes) {
    out.write(bytes.data(), static_cast<std::streamsize>(bytes.size()));
    check();
  });
  out.close();
  check();
}

void sync_file(const std::string& path, const std::string& name) {
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return;
  // Pipes, and the folders of some file systems, have nothing to write out.
  const std::string fault = fsync(descriptor) == 0 || errno == EINVAL ? "" : system_message();
  close(descriptor);
  if (!fault.empty()) throw failure("cannot write '{}': {}", name, fault);
}

}  // namespace

std::shared_ptr<const FileBytes> FileBytes::open(const std::string& path) {
  int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0)
    throw bad_input("cannot open '{}': {}", path, system_message()).remedy("check the path");
  const std::unique_ptr<int, void (*)(int*)> closer(&descriptor, [](int* d) {
    if (*d >= 0) close(*d);
  });
  struct stat status {};
  fstat(descriptor, &status);
  if (S_ISDIR(status.st_mode))
    throw bad_input("'{}' is a folder", path).remedy("name the file inside it");

  std::shared_ptr<FileBytes> file(new FileBytes);
  file->path_ = path;
  const auto size = static_cast<size_t>(status.st_size);
  void* start = S_ISREG(status.st_mode) && status.st_size >= mapping_threshold
                    ? mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0)
                    : MAP_FAILED;
  if (start == MAP_FAILED) {
    file->bytes_ = file->owned_ = read_all(descriptor, path);
    return file;
  }
  file->bytes_ = {static_cast<const char*>(start), size};
  file->stamp_ = stamp_of(status);
  std::swap(file->mapped_descriptor_, descriptor);
  const std::lock_guard lock(mappings().mutex);
  mappings().start_by_end[address(start) + size] = address(start);
  return file;
}

std::shared_ptr<const FileBytes> FileBytes::copy_of(std::string_view bytes) {
  std::shared_ptr<FileBytes> file(new FileBytes);
  file->bytes_ = file->owned_ = bytes;
  return file;
}

FileBytes::~FileBytes() {
  if (mapped_descriptor_ < 0) return;
  const std::lock_guard lock(mappings().mutex);
  mappings().start_by_end.erase(address(bytes_.data()) + bytes_.size());
  munmap(const_cast<char*>(bytes_.data()), bytes_.size());
  close(mapped_descriptor_);
}

void FileBytes::check_unchanged() const {
  struct stat status {};
  if (mapped_descriptor_ < 0 || fstat(mapped_descriptor_, &status) != 0) return;
  if (stamp_of(status) != stamp_)
    throw bad_input("'{}' was overwritten while its weights were in use", path_)
        .remedy("open a new session; to keep an old one, replace the file by renaming");
}

bool is_mapped(const void* data) {
  const std::lock_guard lock(mappings().mutex);
  const auto mapping = mappings().start_by_end.upper_bound(address(data));
  return mapping != mappings().start_by_end.end() && mapping->second <= address(data);
}

void drop_pages(const void* data, size_t bytes) {
  const std::lock_guard lock(mappings().mutex);
  const auto found = mappings().start_by_end.upper_bound(address(data));
  if (found == mappings().start_by_end.end() || address(data) < found->second) return;
  const size_t lead = address(data) % static_cast<size_t>(getpagesize());
  madvise(const_cast<char*>(static_cast<const char*>(data)) - lead, bytes + lead, MADV_DONTNEED);
}

void make_folder(const std::string& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  if (error) throw bad_input("cannot make the folder '{}': {}", path, error.message());
}

void replace_file(const std::string& path, const std::function<void(const std::string&)>& write) {
  namespace fs = std::filesystem;
  std::error_code error;
  if (fs::is_directory(path, error)) throw bad_input("cannot write '{}': it is a folder", path);
  // Renaming over a device or a pipe would replace it, and over a link would cut it.
  if (fs::is_other(path, error)) return write(path);
  const fs::path resolved = fs::weakly_canonical(path, error);
  const std::string target = error ? path : resolved.string();

  static std::atomic<int> serial = 0;
  const std::string temporary = sformat("{}.{}-{}.tmp", target, getpid(), ++serial);
  if (!std::ofstream(temporary))
    throw bad_input("cannot write '{}': {}", path, system_message())
        .remedy("check that its folder exists and is writable");
  try {
    write(temporary);
    if (rename(temporary.c_str(), target.c_str()) != 0)
      throw failure("cannot write '{}': {}", path, system_message());
  } catch (...) {
    unlink(temporary.c_str());
    throw;
  }
}

void write_file(const std::string& path, std::string_view bytes) {
  replace_file(path, [&](const std::string& temporary) {
    fill_file(temporary, path, [&](const Sink& sink) { sink(bytes); });
  });
}

void write_durably(const std::string& path, const std::function<void(const Sink&)>& write) {
  replace_file(path, [&](const std::string& temporary) {
    fill_file(temporary, path, write);
    sync_file(temporary, path);
  });
  sync_file(std::filesystem::absolute(path).parent_path(), path);
}

}  // namespace graft
