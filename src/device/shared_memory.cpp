#include "device/shared_memory.h"

#include <charconv>
#include <cstring>

#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"
#include "device/resident.h"

namespace graft {
namespace {

using Ticket = std::array<unsigned char, GRAFT_TICKET_BYTES>;

constexpr std::string_view heading = "graft-ticket-1";

uint64_t bytes_for(DType dtype, const Ints& shape) {
  return std::max<uint64_t>(count_of(shape) * element_bytes(dtype), 1);
}

void check_can_share(const Device& device) {
  if (device.calls().allocate_shared == nullptr)
    throw bad_input("the device '{}' cannot share its memory", device.name())
        .remedy("send a copy of the tensor");
}

Tensor tensor_in(Device& device, graft_memory* memory, DType dtype, const Ints& shape) {
  const std::shared_ptr<const void> owner(memory, [driver = device.driver()](graft_memory* done) {
    driver->release(driver->plugin.calls.free_shared, done);
  });
  if (device.space() == Space::host) return {dtype, shape, memory, owner};
  return {dtype, shape,
          std::make_shared<DeviceElements>(device.shared_from_this(), Buffer{owner, memory},
                                           Fence(), true)};
}

std::string sealed(const std::string& text) { return sformat("{} {:.8}", text, digest(text)); }

}  // namespace

SharedTensor allocate_shared(Device& device, DType dtype, const Ints& shape, graft_reach reach) {
  check_can_share(device);
  const Driver& driver = *device.driver();
  Ticket ticket{};
  graft_memory* memory = nullptr;
  driver.check(driver.call(device.calls().allocate_shared, bytes_for(dtype, shape), reach,
                           static_cast<void*>(ticket.data()), &memory),
               "share memory");
  std::string digits;
  for (const unsigned char byte : ticket) digits += sformat("{:02x}", byte);
  while (digits.size() > 2 && digits.ends_with("00")) digits.resize(digits.size() - 2);
  return {tensor_in(device, memory, dtype, shape),
          sealed(sformat("{} {} {} x{} {}", heading, file_name_for(driver.plugin.name), dtype,
                         join(shape, "x"), digits))};
}

Tensor open_shared(Device& device, const std::string& ticket) {
  const std::vector<std::string> words = split_list(trimmed(ticket), ' ');
  const std::optional<DType> dtype = words.size() == 6 ? parse_dtype(words[2]) : std::nullopt;
  if (!dtype || words[0] != heading || words[4].size() > 2 * sizeof(Ticket) ||
      sealed(join(std::span(words).first(5), " ")) != join(words, " "))
    throw bad_input("this is not the ticket of a shared weight, or not all of it")
        .remedy("pass on the text as `share_weight` gave it");
  const Driver& driver = *device.driver();
  if (words[1] != file_name_for(driver.plugin.name))
    throw bad_input("the ticket is for the device '{}', not '{}'", words[1], device.name())
        .remedy("device=" + words[1]);
  check_can_share(device);

  Ints shape;
  for (const std::string& size : split_list(words[3], 'x'))
    std::from_chars(size.data(), size.data() + size.size(), shape.emplace_back());
  Ticket own{};
  for (size_t i = 0; i + 1 < words[4].size(); i += 2)
    std::from_chars(&words[4][i], &words[4][i] + 2, own[i / 2], 16);
  graft_memory* memory = nullptr;
  driver.check(driver.call(device.calls().open_shared, bytes_for(*dtype, shape),
                           static_cast<const void*>(own.data()), &memory),
               "open shared memory");
  return tensor_in(device, memory, *dtype, shape);
}

void overwrite(const Tensor& to, const Tensor& from) {
  const auto* place = dynamic_cast<const DeviceElements*>(to.resident());
  if (place == nullptr) {
    if (to.data() != from.data()) std::memcpy(to.data(), from.to_host().data(), to.bytes());
  } else if (const DeviceElements* source = elements_on(*place->home, from);
             source != nullptr && source->buffer.memory == place->buffer.memory) {
    source->written.wait();
  } else {
    const Tensor elements = from.to_host();
    place->home->settle(0);
    place->home->upload(nullptr, place->home->address(place->buffer.memory, 0), elements.data(),
                        to.bytes());
  }
}

}  // namespace graft
