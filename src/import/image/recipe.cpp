#include "import/image/recipe.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <functional>
#include <map>
#include <set>

#include "base/error.h"
#include "base/text.h"

namespace graft::image {
namespace {

using Text = const std::string&;

constexpr double largest_size = 1 << 20;

template <class T>
T chosen(Text word, const std::map<std::string, T>& choices) {
  if (const auto found = choices.find(lower_case(word)); found != choices.end())
    return found->second;
  std::vector<std::string> names;
  for (const auto& [name, meaning] : choices) names.push_back(name);
  throw bad_input("there is no '{}'", word).remedy(suggest(word, names));
}

template <size_t count>
std::array<int64_t, count> sizes_in(Text text, char separator, Text example) {
  const std::vector<std::string> words = split_list(lower_case(text), separator);
  if (words.size() != count) throw bad_input("it needs {} numbers", count).remedy(example);
  std::array<int64_t, count> sizes{};
  std::ranges::transform(words, sizes.begin(), size_in);
  return sizes;
}

Recipe::Triple triple_in(Text text) {
  const std::vector<std::string> words = split_list(text, ':');
  if (words.size() != 1 && words.size() != 3)
    throw bad_input("it needs one number, or one for each of three channels").remedy("124:116:104");
  return {number_in(words[0]), number_in(words[1 % words.size()]), number_in(words.back())};
}

/// From the weights of red and blue in the luma. A limited range is 16 to 235, or to 240.
void convert_from_yuv(Recipe& recipe, double red, double blue, bool is_full) {
  const double luma = is_full ? 256 : 256 * 255.0 / 219, chroma = is_full ? 512 : 512 * 255.0 / 224;
  const double u = chroma * (1 - blue), v = chroma * (1 - red), green = 1 - red - blue;
  recipe.matrix = {{{luma, 0, v}, {luma, -u * blue / green, -v * red / green}, {luma, u, 0}}};
  for (Recipe::Triple& row : *recipe.matrix)
    for (double& x : row) x = std::round(x);
  recipe.input_bias = {is_full ? 0.0 : 16.0, 128, 128};
}

void set_colors(Recipe& recipe, Text name) {
  using Weights = std::tuple<double, double, bool>;
  const auto [red, blue, is_full] = chosen<Weights>(name, {{"bt601", {0.299, 0.114, false}},
                                                           {"bt601-full", {0.299, 0.114, true}},
                                                           {"bt709", {0.2126, 0.0722, false}},
                                                           {"bt709-full", {0.2126, 0.0722, true}},
                                                           {"yuv", {0, 0, false}}});
  recipe.matrix.reset(), recipe.input_bias = {};
  if (red > 0) convert_from_yuv(recipe, red, blue, is_full);
}

using Setter = std::function<void(Recipe&, Text)>;

// clang-format off
const std::map<std::string, Setter> setters = {
    {"input",     [](Recipe& r, Text x) { r.input = x; }},
    {"format",    [](Recipe& r, Text x) { using enum Recipe::Format; r.format = chosen<Recipe::Format>(x, {{"rgb", rgb}, {"rgba", xrgb}, {"gray", gray}, {"nv12", nv12}}); }},
    {"size",      [](Recipe& r, Text x) { std::tie(r.width, r.height) = std::tuple_cat(sizes_in<2>(x, x.find(':') != std::string::npos ? ':' : 'x', "WIDTHxHEIGHT")); }},
    {"swap",      [](Recipe& r, Text x) { r.swaps_channels = chosen<bool>(x, {{"on", true}, {"off", false}, {"true", true}, {"false", false}}); }},
    {"crop",      [](Recipe& r, Text x) { r.crop = sizes_in<4>(x, ':', "LEFT:TOP:WIDTH:HEIGHT"); }},
    {"colors",    set_colors},
    {"mean",      [](Recipe& r, Text x) { r.mean = triple_in(x); }},
    {"std",       [](Recipe& r, Text x) { std::ranges::transform(triple_in(x), r.scale.begin(), [](double d) { return 1 / d; }); }},
    {"pad",       [](Recipe& r, Text x) { r.padding = sizes_in<4>(x, ':', "LEFT:TOP:RIGHT:BOTTOM"); }},
    {"pad_value", [](Recipe& r, Text x) { r.padding_value = number_in(x); }},
};
// clang-format on

}  // namespace

double number_in(const std::string& text) {
  double number = NAN;
  const char* const end = text.data() + text.size();
  if (std::from_chars(text.data() + (text.starts_with('+') ? 1 : 0), end, number).ptr != end ||
      !std::isfinite(number))
    throw bad_input("'{}' is not a number", text);
  return number;
}

int64_t size_in(const std::string& text) {
  const double number = number_in(text);
  if (number < 0 || number > largest_size || number != std::floor(number))
    throw bad_input("'{}' is not a whole number from 0 to {}", text, largest_size);
  return static_cast<int64_t>(number);
}

std::vector<Recipe> parse_recipes(const std::vector<std::string>& items) {
  std::vector<Recipe> all;
  std::set<std::string> given;
  for (Text item : items) try {
      const size_t equals = item.find('=');
      const std::string key = lower_case(trimmed(item.substr(0, equals)));
      const Setter set = chosen(key, setters);
      if (equals == std::string::npos) throw bad_input("it has no value").remedy(key + "=VALUE");
      if (all.empty() || (key == "input" && given.contains(key))) all.emplace_back(), given.clear();
      if (!given.insert(key).second)
        throw bad_input("it is given twice").remedy("start each input's items with input=NAME");
      Recipe& recipe = all.back();
      set(recipe, trimmed(item.substr(equals + 1)));
      if (recipe.format == Recipe::Format::nv12 && !given.contains("colors"))
        set_colors(recipe, "bt601");
      if (recipe.format != Recipe::Format::nv12 && given.contains("colors"))
        throw bad_input("only an image in YUV has them").remedy("format=nv12 before it");
      if (!std::ranges::all_of(recipe.scale, [](double x) { return std::isfinite(x); }))
        throw bad_input("it divides by 0");
    } catch (const Error& error) {
      throw error.at(sformat("'{}' in the option 'preprocess'", item));
    }
  return all;
}

}  // namespace graft::image
