#include "device/device.h"

#include "base/error.h"
#include "device/plugin_provider.h"
#include "device/reference.h"

namespace graft {

Device::Device(const std::string& wanted, const Settings& settings, KernelCache& cache)
    : plugin_(load_plugin(split_device(wanted).first, settings)) {
  const graft_plugin& calls = plugin_.calls;
  const int index = split_device(wanted).second;
  name_ = index == 0 ? plugin_.name : sformat("{}:{}", plugin_.name, index);
  int32_t count = 0;
  check(calls.count(&count), "be found");
  if (index >= count)
    throw bad_input("there is no device '{}:{}': its plugin has {}", plugin_.name, index, count)
        .remedy("devices count from 0");

  std::vector<std::string> values;
  for (const OptionSpec& spec : plugin_.options) values.push_back(settings.value(spec));
  std::vector<const char*> texts;
  for (const std::string& value : values) texts.push_back(value.c_str());
  identity_ = sformat("{} {}", plugin_.name, values);

  const graft_settings chosen{sizeof chosen, index, settings.threads, texts.data()};
  graft_device* opened = nullptr;
  const graft_status status = calls.open(&chosen, &opened);
  if (status == GRAFT_REFUSED)
    throw bad_input("the device '{}' refuses its options: {}", name_, last_plugin_message());
  check(status, "be opened");
  handle_ = {opened, calls.close};

  const graft_description* given = calls.describe(opened);
  const graft_description described = given != nullptr ? extended(*given) : graft_description{};
  description_ = described.text != nullptr ? described.text : "";
  try {
    for (const graft_provider* provider : std::span(described.providers, described.provider_count))
      providers_.push_back(plugin_provider(*this, extended(*provider), cache));
  } catch (const Error& error) {
    throw error.at(sformat("the plugin '{}'", plugin_.path));
  }
  if (plugin_.path.empty()) providers_.push_back(reference_provider(*this));
}

Device::~Device() = default;

void Device::check(graft_status status, std::string_view activity) const {
  if (status != GRAFT_OK)
    throw failure("the device '{}' cannot {}: {}", name_, activity, last_plugin_message());
}

graft_buffer Device::address(void* memory, uint64_t offset) const {
  if (plugin_.calls.wrap == nullptr) return {static_cast<graft_memory*>(memory), offset};
  return {plugin_.calls.wrap(handle(), static_cast<char*>(memory) + offset), 0};
}

std::shared_ptr<graft_stream> Device::create_stream() const {
  if (plugin_.calls.create_stream == nullptr) return nullptr;
  graft_stream* stream = nullptr;
  check(plugin_.calls.create_stream(handle(), &stream), "create a stream");
  return {stream, [this](graft_stream* s) { plugin_.calls.destroy_stream(handle(), s); }};
}

void Device::upload(graft_stream* stream, graft_buffer to, const void* from, uint64_t bytes) const {
  if (bytes > 0) check(plugin_.calls.upload(handle(), stream, to, from, bytes), "upload");
}

void Device::download(graft_stream* stream, void* to, graft_buffer from, uint64_t bytes) const {
  if (bytes > 0) check(plugin_.calls.download(handle(), stream, to, from, bytes), "download");
}

void Device::finish(graft_stream* stream) const {
  if (stream != nullptr) check(plugin_.calls.finish(handle(), stream), "finish its work");
}

Buffer allocate(const Device* space, int64_t bytes) {
  if (space == nullptr) {
    const Tensor block(DType::u8, {bytes});
    return {block.owner(), block.data()};
  }
  graft_memory* memory = nullptr;
  space->check(
      space->plugin().calls.allocate(space->handle(), std::max<int64_t>(bytes, 1), &memory),
      sformat("allocate {} bytes", bytes));
  auto release = [space](graft_memory* m) { space->plugin().calls.free(space->handle(), m); };
  return {std::shared_ptr<graft_memory>(memory, release), memory};
}

}  // namespace graft
