// How the bytes of an image become an input of a model.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

namespace graft::image {

/// The stages are in the order of the fields.
struct Recipe {
  enum class Format { rgb, xrgb, gray, nv12 };
  using Triple = std::array<double, 3>;

  std::string input;  ///< By name. If it is empty, `position` says which.
  int64_t position = 0;
  Format format = Format::rgb;
  int64_t width = 0, height = 0;  ///< With 0, what the model's input leads to.

  bool swaps_channels = false;  ///< Red and blue, or U and V.
  bool has_alpha_first = false;
  std::optional<std::array<int64_t, 4>> crop;  ///< Left, top, width and height.

  /// In 256ths. Results are rounded down, and kept from 0 to 255.
  std::optional<std::array<Triple, 3>> matrix;
  Triple input_bias{}, output_bias{};

  Triple mean{}, scale = {1, 1, 1};
  std::array<int64_t, 4> padding{};  ///< Left, top, right and bottom.
  double padding_value = 0;
};

/// The items of the option `preprocess`.
std::vector<Recipe> parse_recipes(const std::vector<std::string>& items);
/// One for each `aipp_op`.
std::vector<Recipe> read_aipp(const std::string& path);

/// Throws unless all of the text is a finite number.
double number_in(const std::string& text);
int64_t size_in(const std::string& text);

}  // namespace graft::image
