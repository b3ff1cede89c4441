// Each reader of files that we wrote, as a function of any bytes.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace graft::fuzz {

/// Between the files of an input that stands for several.
constexpr std::string_view separator = "\n--next file--\n";

using Reader = void (*)(std::string_view bytes);
const std::map<std::string, Reader>& readers();

/// Whether it took the bytes. It throws, unless it refuses them as users should see it do.
bool accepts(Reader reader, std::string_view bytes);

}  // namespace graft::fuzz
