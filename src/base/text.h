// Text files, however an editor or a shell has saved them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace graft {

/// UTF-8 or UTF-16 bytes as UTF-8, with no byte order mark, and with "\n" to end each line.
std::string decode_text(std::string_view bytes);

/// The decoded text of a file. Messages call it `what`, as in "config file", and give its path.
std::string read_text(const std::string& path, std::string_view what, size_t mebibyte_limit = 1);

/// Without the white space at its ends.
std::string trimmed(std::string_view text);
std::string lower_case(std::string text);
/// The parts, trimmed, without those that are empty.
std::vector<std::string> split_list(const std::string& list, char separator = ',');
/// "1 kernel", or "2 kernels".
std::string counted(int64_t count, std::string_view noun);
/// Quoted if it needs to be, and so that no spreadsheet takes it for a formula.
std::string csv_cell(const std::string& text);
/// Only letters, digits, dots, dashes and underscores, and not too many, for a file's name.
std::string file_name_for(std::string_view text);
/// Whether it is the pattern, in which a star stands for any text.
bool matches_pattern(std::string_view text, std::string_view pattern);

}  // namespace graft
