// Git LFS pointers: what a clone made without Git LFS holds in place of each large file.
#pragma once

#include <string_view>

namespace graft {

constexpr std::string_view lfs_signature = "version https://git-lfs";
constexpr std::string_view lfs_remedy =
    "fetch the real file with `git lfs install && git lfs pull` in its repository";

}  // namespace graft
