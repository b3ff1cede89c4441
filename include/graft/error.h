// The one exception that graft throws.
#pragma once

#include <exception>
#include <string>

#define GRAFT_API __attribute__((visibility("default")))

namespace graft {

/// A failure, told as a place, a cause and, where there is one, a remedy.
class GRAFT_API Error : public std::exception {
 public:
  enum class Kind {
    bad_input,  ///< The caller can fix it: a model, a tensor or an option is wrong.
    failure,    ///< Something broke while compiling or running.
  };

  Error(Kind kind, std::string cause);

  /// The same error, inside `place`. Outer layers add theirs in front.
  [[nodiscard]] Error at(const std::string& place) const;
  /// The same error, with advice on what to try.
  [[nodiscard]] Error remedy(std::string advice) const;

  Kind kind() const { return kind_; }
  const char* what() const noexcept override { return message_.c_str(); }

 private:
  Error(Kind kind, std::string place, std::string cause, std::string remedy);

  Kind kind_;
  std::string place_, cause_, remedy_, message_;
};

}  // namespace graft
