// Commands that we print for the user to run.
#pragma once

#include <string>

namespace graft {

/// The text as one word, quoted only if it has to be.
std::string shell_word(const std::string& text);

}  // namespace graft
