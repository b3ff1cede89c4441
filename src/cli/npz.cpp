#include "cli/npz.h"

#include <zip.h>

#include <deque>
#include <memory>
#include <new>

#include "base/error.h"

namespace graft {
namespace {

constexpr std::string_view suffix = ".npy";

using Source = std::unique_ptr<zip_source_t, decltype(&zip_source_free)>;
using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;
using Member = std::unique_ptr<zip_file_t, decltype(&zip_fclose)>;

Error damaged(std::string_view reason) {
  return bad_input("the archive is truncated or damaged: {}", reason)
      .remedy("save it again with numpy.savez");
}

Source source_of(std::string_view bytes) {
  Source source(zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr), zip_source_free);
  if (!source) throw std::bad_alloc();
  return source;
}

Archive open_archive(const Source& source, int flags) {
  zip_error_t error;
  zip_error_init(&error);
  const std::unique_ptr<zip_error_t, decltype(&zip_error_fini)> cleanup(&error, zip_error_fini);
  Archive archive(zip_open_from_source(source.get(), flags, &error), zip_discard);
  if (!archive) throw damaged(zip_error_strerror(&error));
  zip_source_keep(source.get());  // The archive took our reference.
  return archive;
}

Array read_member(zip_t* archive, const zip_stat_t& entry) {
  const Member member(zip_fopen_index(archive, entry.index, 0), zip_fclose);
  if (!member) throw damaged(zip_strerror(archive));
  auto read_some = [&](void* to, size_t count) {
    const zip_int64_t got = zip_fread(member.get(), to, count);
    if (got < 0) throw damaged(zip_file_strerror(member.get()));
    return static_cast<size_t>(got);
  };
  Array array = read_npy(entry.size, [&](void* to, size_t count) {
    for (size_t done = 0, got = 0; done < count; done += got) {
      got = read_some(static_cast<char*>(to) + done, count - done);
      if (got == 0) throw damaged("the array ends early");
    }
  });
  // libzip compares checksums only once a read finds the end.
  if (char extra = 0; read_some(&extra, 1) != 0) throw damaged("the array runs past its size");
  return array;
}

/// Archives that were zipped by hand also list folders, and on macOS a shadow of each file.
bool is_clutter(std::string_view name) {
  return name.ends_with('/') || name.starts_with("__MACOSX/");
}

}  // namespace

bool is_npz(std::string_view bytes) { return bytes.starts_with("PK"); }

NamedArrays read_npz(std::string_view bytes) {
  const Archive archive = open_archive(source_of(bytes), ZIP_RDONLY);
  NamedArrays arrays;
  for (zip_int64_t i = 0; i < zip_get_num_entries(archive.get(), 0); ++i) {
    zip_stat_t entry;
    if (zip_stat_index(archive.get(), i, 0, &entry) != 0)
      throw damaged(zip_strerror(archive.get()));
    std::string_view name = entry.name;
    if (is_clutter(name)) continue;
    if (name.ends_with(suffix)) name.remove_suffix(suffix.size());
    try {
      arrays.emplace_back(name, read_member(archive.get(), entry));
    } catch (const Error& error) {
      throw error.at(sformat("array '{}'", name));
    }
  }
  return arrays;
}

std::string npz_bytes(const NamedArrays& arrays) {
  // Given a path, libzip would rename its own file over it, even over a pipe or a device.
  const Source buffer = source_of({});
  std::deque<std::string> files;  // Read when the archive is closed.
  Archive archive = open_archive(buffer, ZIP_TRUNCATE);
  auto check = [&](zip_int64_t result) {
    if (result < 0) throw failure("cannot make the archive: {}", zip_strerror(archive.get()));
    return result;
  };
  for (const auto& [name, array] : arrays) {
    const Source file = source_of(files.emplace_back(npy_bytes(array)));
    const std::string file_name = name + std::string(suffix);
    const zip_int64_t index =
        check(zip_file_add(archive.get(), file_name.c_str(), file.get(), ZIP_FL_OVERWRITE));
    zip_source_keep(file.get());
    check(zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0));
  }
  check(zip_close(archive.get()));
  static_cast<void>(archive.release());  // Closing freed it.
  files.clear();

  zip_stat_t whole;
  if (zip_source_stat(buffer.get(), &whole) != 0 || zip_source_open(buffer.get()) != 0)
    throw failure("cannot make the archive: {}",
                  zip_error_strerror(zip_source_error(buffer.get())));
  std::string bytes(whole.size, '\0');
  const zip_int64_t copied = zip_source_read(buffer.get(), bytes.data(), bytes.size());
  GRAFT_ASSERT(std::cmp_equal(copied, bytes.size()));
  return bytes;
}

}  // namespace graft
