#include "import/image/preprocess.h"

#include <algorithm>

#include "base/error.h"
#include "import/image/recipe.h"
#include "ops/elementwise.h"
#include "ops/movement.h"

namespace graft {
namespace {

using image::Recipe;
using Format = Recipe::Format;

/// A recipe, fitted to the input that it makes.
struct Feed {
  Feed(const Recipe& given, const Port& port) : recipe(given), target(port) {
    const auto is_channels = [&](size_t axis) {
      return port.shape[axis].size == 1 || port.shape[axis].size == 3;
    };
    if (!port.ranked || port.shape.size() != 4 || !(is_channels(1) || is_channels(3)))
      throw bad_input("it is not a batch of images, with 1 or 3 channels first or last");
    has_channels_first = is_channels(1) && (port.shape[1].size == 3 || port.shape[3].size != 3);
    channels = port.shape[has_channels_first ? 1 : 3].size;
    if (recipe.format == Format::gray && channels != 1)
      throw bad_input("it has three channels, and a gray image has one");
    if (recipe.format != Format::gray && recipe.format != Format::nv12 && !recipe.matrix &&
        channels == 1)
      throw bad_input("it has one channel, and the image has more").remedy("format=gray");
    fit(recipe.width, 0, "width");
    fit(recipe.height, 1, "height");
  }

  /// Of the image's bytes.
  Port source() const {
    const Port::Axis height{recipe.height > 0 ? recipe.height : -1},
        width{recipe.width > 0 ? recipe.width : -1};
    Port port{.name = target.name, .dtype = DType::u8, .shape = {target.shape[0], height, width}};
    if (recipe.format == Format::nv12 && height.size > 0) port.shape[1].size = height.size * 3 / 2;
    if (recipe.format != Format::nv12)
      port.shape.push_back({recipe.format == Format::gray  ? 1
                            : recipe.format == Format::rgb ? 3
                                                           : 4});
    return port;
  }

  Recipe recipe;
  Port target;
  bool has_channels_first;
  int64_t channels;

 private:
  /// `side` is 0 for across, and 1 for down.
  void fit(int64_t& size, size_t side, std::string_view word) {
    const int64_t wanted = target.shape[(has_channels_first ? 3 : 2) - side].size;
    const int64_t padding = recipe.padding[side] + recipe.padding[side + 2];
    if (wanted > INT32_MAX) throw bad_input("its {} of {} is too large for an image", word, wanted);
    if (wanted >= 0 && padding >= wanted)
      throw bad_input("its {} of {} leaves no room within the padding", word, wanted);
    if (size == 0 && !recipe.crop && wanted >= 0) size = wanted - padding;
    if (recipe.crop && (*recipe.crop)[side + 2] == 0 && wanted >= 0)
      (*recipe.crop)[side + 2] = wanted - padding;
    if (const int64_t made = (recipe.crop ? (*recipe.crop)[side + 2] : size) + padding;
        wanted >= 0 && made != wanted)
      throw bad_input("its {} is {}, but the image's comes to {}", word, wanted, made)
          .remedy("crop or pad it to that; it is never resized");
    if (recipe.format == Format::nv12 && size % 2 != 0)
      throw bad_input("the {} of an NV12 image must be even, and is {}", word, size);
  }
};

/// [N, H, W, C], with the channels that count.
Value channels_of(Value image, const Recipe& recipe) {
  if (recipe.format == Format::xrgb) image = slice(image, 3, recipe.has_alpha_first ? 1 : 0, 3);
  return recipe.swaps_channels ? reverse(image, 3) : image;
}

/// Y, U and V, each [N, H, W, 1].
Values planes_of_nv12(Value image, const Recipe& recipe) {
  Symbols& symbols = image.graph().symbols();
  const Size& batch = image.dim(0);
  const Size rows = floor_div(image.dim(1), 3), columns = floor_div(image.dim(2), 2);
  if (!symbols.equal(3 * rows, image.dim(1)) || !symbols.equal(2 * columns, image.dim(2)))
    throw bad_input("it is not NV12: that has 3 rows for each 2 of the image, and an even width");
  const Value pairs = reshape(slice(image, 1, 2 * rows, rows), {batch, rows, 1, columns, 2});
  Values planes = {unsqueeze(slice(image, 1, 0, 2 * rows), {3})};
  for (const int64_t i : {0, 1})
    planes.push_back(reshape(broadcast(slice(pairs, 4, recipe.swaps_channels ? 1 - i : i, 1),
                                       {batch, rows, 2, columns, 2}),
                             planes[0].shape()));
  return planes;
}

Value cropped(Value plane, const std::array<int64_t, 4>& crop) {
  const auto [left, top, width, height] = crop;
  Symbols& symbols = plane.graph().symbols();
  if (symbols.less(plane.dim(2), left + width) || symbols.less(plane.dim(1), top + height) ||
      width * height == 0)
    throw bad_input("a crop of {}x{} at {},{} does not lie within an image of {}x{}", width, height,
                    left, top, symbols.hint(plane.dim(2)), symbols.hint(plane.dim(1)));
  return slice(slice(plane, 1, top, height), 2, left, width);
}

/// All the arithmetic is on tensors of the result's shape, and so comes to one kernel.
Value prepare(Value image, const Feed& feed) {
  const Recipe& recipe = feed.recipe;
  const auto arranged = [&](Value x) {
    return feed.has_channels_first ? transpose(x, {0, 3, 1, 2}) : x;
  };
  const auto pixels = [&](Value x) {
    if (recipe.crop) x = cropped(x, *recipe.crop);
    return cast(arranged(broadcast(x, {x.dim(0), x.dim(1), x.dim(2), feed.channels})), DType::f32);
  };
  const auto by_channel = [&](const Recipe::Triple& numbers) {
    return arranged(image.graph().constant(tensor_of(
        DType::f32, {1, 1, 1, feed.channels}, {numbers.begin(), numbers.begin() + feed.channels})));
  };

  const bool is_nv12 = recipe.format == Format::nv12;
  Values planes = is_nv12 ? planes_of_nv12(image, recipe) : Values();
  Value x = is_nv12 ? Value() : channels_of(image, recipe);
  if (is_nv12 || recipe.matrix) {
    for (int64_t i = 0; x && i < x.dim(3).constant(); ++i) planes.push_back(slice(x, 3, i, 1));
    const auto [top, middle, bottom] = recipe.matrix.value_or(
        std::array<Recipe::Triple, 3>{{{256, 0, 0}, {0, 256, 0}, {0, 0, 256}}});
    // The integers of the conversion are exact in f32.
    x = scalar(image.graph(), DType::f32, 0);
    for (size_t i = 0; i < planes.size(); ++i)
      x = x +
          (pixels(planes[i]) - recipe.input_bias[i]) * by_channel({top[i], middle[i], bottom[i]});
    x = minimum(maximum(floor(x * (1.0 / 256)) + by_channel(recipe.output_bias), 0), 255);
  } else {
    x = pixels(x);
  }
  x = (x - by_channel(recipe.mean)) * by_channel(recipe.scale);

  Shape before(4, 0), after(4, 0);
  const size_t rows = feed.has_channels_first ? 2 : 1;
  before[rows + 1] = recipe.padding[0], before[rows] = recipe.padding[1];
  after[rows + 1] = recipe.padding[2], after[rows] = recipe.padding[3];
  return cast(pad(x, scalar_like(x, recipe.padding_value), before, after), feed.target.dtype);
}

class Preprocessed final : public Model {
 public:
  Preprocessed(std::unique_ptr<Model> model, const std::vector<Recipe>& recipes)
      : model_(std::move(model)) {
    name = model_->name, inputs = model_->inputs, outputs = model_->outputs;
    is_preprocessed = true;
    for (const Recipe& recipe : recipes) {
      const size_t position = position_of(recipe);
      try {
        const auto [entry, is_new] = feeds_.try_emplace(position, recipe, model_->inputs[position]);
        if (!is_new) throw bad_input("it is given two preparations").remedy("keep one");
        inputs[position] = entry->second.source();
      } catch (const Error& error) {
        throw error.at(sformat("preprocessing the input '{}'", inputs[position].name)).at(name);
      }
    }
  }

  /// Its positions lie one past the model's, which may pause at its very start.
  std::optional<Pause> translate(Graph& graph, State state) const override {
    if (state.position == 0) {
      for (const auto& [position, feed] : feeds_) feed_into(state, position, feed);
    } else {
      --state.position;
    }
    std::optional<Pause> pause = model_->translate(graph, std::move(state));
    if (pause) ++pause->state.position;
    return pause;
  }
  Tensor adapt(size_t input, Tensor tensor) const override {
    return feeds_.contains(input) ? tensor : model_->adapt(input, std::move(tensor));
  }
  std::map<std::string, Tensor> weights() const override { return model_->weights(); }
  void check_unchanged() const override { model_->check_unchanged(); }

 private:
  size_t position_of(const Recipe& recipe) const {
    std::vector<std::string> names;
    for (const Port& port : inputs) names.push_back(port.name);
    const size_t position = recipe.input.empty()
                                ? recipe.position
                                : std::ranges::find(names, recipe.input) - names.begin();
    if (position < names.size()) return position;
    throw bad_input("the model has no input '{}' to preprocess",
                    recipe.input.empty() ? std::to_string(position) : recipe.input)
        .remedy(suggest(recipe.input, names))
        .at(name);
  }

  void feed_into(State& state, size_t position, const Feed& feed) const {
    Value& image = std::get<Value>(state.variables.at(static_cast<Variable>(position)));
    const auto origin = std::make_shared<Origin>(Origin{"Preprocess", feed.target.name, true});
    image.graph().origins = {origin};
    try {
      image = prepare(image, feed);
    } catch (const Error& error) {
      throw error.at(origin->str());
    }
  }

  std::unique_ptr<Model> model_;
  std::map<size_t, Feed> feeds_;  ///< By input.
};

}  // namespace

std::unique_ptr<Model> preprocessed(std::unique_ptr<Model> model, const Settings& settings) {
  std::vector<Recipe> recipes = image::parse_recipes(settings.preprocess);
  if (!settings.aipp.empty())
    std::ranges::move(image::read_aipp(settings.aipp), std::back_inserter(recipes));
  if (recipes.empty()) return model;
  return std::make_unique<Preprocessed>(std::move(model), recipes);
}

}  // namespace graft
