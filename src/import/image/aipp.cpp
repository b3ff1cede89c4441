// Ascend's AIPP files: protobuf's text form, with an `aipp_op` for each input.
#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/text.h"
#include "import/image/recipe.h"

namespace graft::image {
namespace {

struct Word {
  std::string text;
  int line;
};

/// Without comments, quotes, and the punctuation that may stand between a key and its value.
std::vector<Word> words_in(const std::string& text) {
  constexpr std::string_view gaps = " \t\n:,;\"'", stops = " \t\n:,;\"'{}#";
  std::vector<Word> words;
  int line = 1;
  for (size_t at = 0; at < text.size();) {
    const bool is_comment = text[at] == '#' || text.compare(at, 2, "//") == 0;
    const size_t end =
        std::min(is_comment ? text.find('\n', at) : std::max(text.find_first_of(stops, at), at + 1),
                 text.size());
    if (!is_comment && gaps.find(text[at]) == std::string::npos)
      words.push_back({text.substr(at, end - at), line});
    line += text[at] == '\n' ? 1 : 0;
    at = end;
  }
  return words;
}

/// The keys of one `aipp_op`. Asking for one makes it known.
class Block {
 public:
  void add(const Word& key, const Word& value) {
    if (!values_.emplace(key.text, value).second)
      throw bad_input("'{}' is given twice", key.text).at(sformat("line {}", key.line));
  }

  template <class Parse>
  auto get(const std::string& key, const std::string& usual, Parse parse) {
    known_.push_back(key);
    const auto found = values_.find(key);
    try {
      return parse(found != values_.end() ? found->second.text : usual);
    } catch (const Error& error) {
      throw error.at(found != values_.end() ? sformat("line {}, {}", found->second.line, key)
                                            : key);
    }
  }
  double number(const std::string& key, double usual = 0) {
    return get(key, sformat("{}", usual), number_in);
  }
  int64_t size(const std::string& key) { return get(key, "0", size_in); }
  /// The position of its value.
  size_t choice(const std::string& key, const std::vector<std::string>& choices,
                const std::string& usual) {
    return get(key, usual, [&](const std::string& word) -> size_t {
      const auto found = std::ranges::find(choices, lower_case(word), lower_case);
      if (found != choices.end()) return found - choices.begin();
      throw(word.empty() ? bad_input("it is missing") : bad_input("it cannot be '{}'", word))
          .remedy(suggest(word, choices));
    });
  }
  bool flag(const std::string& key) {
    return choice(key, {"false", "true", "0", "1"}, "false") % 2 == 1;
  }

  void refuse_unknown() const {
    for (const auto& [key, value] : values_)
      if (std::ranges::count(known_, key) == 0)
        throw bad_input("there is no key '{}'", key)
            .remedy(nearest(key, known_).empty() ? "leave it out" : suggest(key, known_))
            .at(sformat("line {}", value.line));
  }

 private:
  std::map<std::string, Word> values_;
  std::vector<std::string> known_;
};

void read_colors(Block& block, Recipe& recipe) {
  constexpr Recipe::Triple usual_bias = {16, 128, 128};
  const bool converts = block.flag("csc_switch"), is_yuv = recipe.format == Recipe::Format::nv12;
  std::array<Recipe::Triple, 3> matrix{};
  for (size_t i = 0; i < 3; ++i) {
    for (size_t j = 0; j < 3; ++j) matrix[i][j] = block.number(sformat("matrix_r{}c{}", i, j));
    const double before = block.number(sformat("input_bias_{}", i), usual_bias[i]);
    const double after = block.number(sformat("output_bias_{}", i), usual_bias[i]);
    is_yuv ? recipe.input_bias[i] = before : recipe.output_bias[i] = after;
  }
  if (converts) recipe.matrix = matrix;
  if (!converts) recipe.input_bias = recipe.output_bias = {};
}

Recipe recipe_in(Block block) {
  if (block.choice("aipp_mode", {"static", "dynamic"}, "static") == 1)
    throw bad_input("a dynamic aipp_mode is not supported")
        .remedy("aipp_mode: static, with a session for each configuration");
  Recipe recipe{.position = block.size("related_input_rank"),
                .format = static_cast<Recipe::Format>(block.choice(
                    "input_format", {"RGB888_U8", "XRGB8888_U8", "YUV400_U8", "YUV420SP_U8"}, "")),
                .width = block.size("src_image_size_w"),
                .height = block.size("src_image_size_h"),
                .swaps_channels = block.flag("rbuv_swap_switch"),
                .has_alpha_first = block.flag("ax_swap_switch")};
  const std::array crop = {block.size("load_start_pos_w"), block.size("load_start_pos_h"),
                           block.size("crop_size_w"), block.size("crop_size_h")};
  if (block.flag("crop")) recipe.crop = crop;
  read_colors(block, recipe);
  for (size_t i = 0; i < 4; ++i) {
    const double mean =
        block.number(sformat("mean_chn_{}", i)) + block.number(sformat("min_chn_{}", i));
    const double scale = block.number(sformat("var_reci_chn_{}", i), 1);
    if (i < 3) recipe.mean[i] = mean, recipe.scale[i] = scale;
  }
  const std::array padding = {block.size("left_padding_size"), block.size("top_padding_size"),
                              block.size("right_padding_size"), block.size("bottom_padding_size")};
  if (block.flag("padding")) recipe.padding = padding;
  recipe.padding_value = block.number("padding_value");
  block.refuse_unknown();
  return recipe;
}

}  // namespace

std::vector<Recipe> read_aipp(const std::string& path) {
  const std::vector<Word> words = words_in(read_text(path, "AIPP file"));
  std::vector<Recipe> all;
  auto next = words.begin();
  const auto take = [&](std::string_view wanted, bool (*fits)(const std::string&)) {
    if (next == words.end()) throw bad_input("it ends where {} should be", wanted);
    if (!fits(next->text))
      throw bad_input("expected {}, but found '{}'", wanted, next->text)
          .at(sformat("line {}", next->line));
    return *next++;
  };
  const auto is_plain = [](const std::string& word) { return word != "{" && word != "}"; };
  try {
    do {
      take("'aipp_op'", [](const std::string& word) { return word == "aipp_op"; });
      take("'{'", [](const std::string& word) { return word == "{"; });
      Block block;
      while (next == words.end() || next->text != "}") {
        const Word key = take("a key or '}'", is_plain);
        block.add(key, take("a value", is_plain));
      }
      ++next;
      all.push_back(recipe_in(std::move(block)));
    } while (next != words.end());
  } catch (const Error& error) {
    throw error.at(path);
  }
  return all;
}

}  // namespace graft::image
