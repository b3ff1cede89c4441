// Changes that keep JSON and protobuf well-formed. Most of libFuzzer's own do not get past a
// parser.
#include <algorithm>
#include <cstring>
#include <optional>
#include <protozero/varint.hpp>
#include <random>
#include <vector>

#include "readers.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most);

namespace graft::fuzz {
namespace {

using Random = std::minstd_rand;

int64_t awkward_number(Random& random) {
  if (random() % 2 == 0) return static_cast<int64_t>(random() % 12) - 4;
  constexpr int shifts[] = {8, 16, 20, 31, 32, 40, 62, 63};
  const uint64_t size = (uint64_t{1} << shifts[random() % std::size(shifts)]) - random() % 2;
  return static_cast<int64_t>(random() % 3 == 0 ? -size : size);
}

/// Replaces a number, or drops or repeats one of a list.
std::string mutated_json(std::string text, Random& random) {
  const size_t start = text.find_first_of("-0123456789", random() % text.size());
  const size_t end = text.find_first_not_of("-.0123456789", start);
  if (end == text.npos) return text;
  const std::string number = std::to_string(awkward_number(random));
  switch (random() % 6) {
    case 0:
      return text.erase(start, end - start + (text[end] == ',' ? 1 : 0));
    case 1:
      return text.insert(start, number + ",");
    default:
      return text.replace(start, end - start, number);
  }
}

struct Field {
  enum Wire { varint = 0, fixed64 = 1, sized = 2, fixed32 = 5 };

  uint64_t tag = 0, number = 0;
  std::string bytes;
  std::vector<Field> parts;  ///< Instead, if the bytes look like a message.
};

std::optional<uint64_t> take_varint(std::string_view& rest) {
  uint64_t number = 0;
  for (size_t i = 0; i < std::min<size_t>(rest.size(), 10); ++i) {
    number |= static_cast<uint64_t>(rest[i] & 127) << 7 * i;
    if ((rest[i] & 128) == 0) return rest.remove_prefix(i + 1), number;
  }
  return std::nullopt;
}

/// Empty, unless it is a message.
std::vector<Field> fields_of(std::string_view rest, int depth = 0) {
  std::vector<Field> fields;
  while (!rest.empty() && depth < 16) {
    Field field{take_varint(rest).value_or(0)};
    const uint64_t wire = field.tag % 8;
    const std::optional<uint64_t> number = wire == Field::varint || wire == Field::sized
                                               ? take_varint(rest)
                                           : wire == Field::fixed64 ? std::optional<uint64_t>(8)
                                           : wire == Field::fixed32 ? std::optional<uint64_t>(4)
                                                                    : std::nullopt;
    if (field.tag < 8 || !number || (wire != Field::varint && *number > rest.size())) return {};
    field.number = *number;
    if (wire != Field::varint) field.bytes = rest.substr(0, *number), rest.remove_prefix(*number);
    if (wire == Field::sized) field.parts = fields_of(field.bytes, depth + 1);
    fields.push_back(std::move(field));
  }
  return fields;
}

std::string encoded(const std::vector<Field>& fields) {
  std::string all;
  const auto add = [&](uint64_t number) {
    protozero::write_varint(std::back_inserter(all), number);
  };
  for (const Field& field : fields) {
    add(field.tag);
    const std::string bytes = field.parts.empty() ? field.bytes : encoded(field.parts);
    if (field.tag % 8 == Field::varint) add(field.number);
    if (field.tag % 8 == Field::sized) add(bytes.size());
    all += bytes;
  }
  return all;
}

using Place = std::pair<std::vector<Field>*, size_t>;

void find_places(std::vector<Field>& fields, std::vector<Place>& places) {
  for (size_t i = 0; i < fields.size(); ++i) {
    places.emplace_back(&fields, i);
    find_places(fields[i].parts, places);
  }
}

/// Replaces a number, in a field or in a tensor's bytes, or drops or repeats a field.
std::string mutated_message(const std::string& bytes, Random& random) {
  std::vector<Field> message = fields_of(bytes);
  std::vector<Place> places;
  find_places(message, places);
  if (places.empty()) return bytes;
  const auto pick = [&] { return places[random() % places.size()]; };
  if (random() % 4 == 0) {
    const auto [list, i] = pick();
    const auto at = list->begin() + static_cast<ptrdiff_t>(i);
    random() % 2 == 0 ? list->erase(at) : list->insert(at, Field(*at));
    return encoded(message);
  }
  for (size_t tries = 0; tries < places.size(); ++tries) {
    const auto [list, i] = pick();
    Field& field = (*list)[i];
    if (!field.parts.empty() || field.bytes.size() % sizeof field.number != 0) continue;
    field.number = awkward_number(random);
    if (const size_t words = field.bytes.size() / sizeof field.number; words > 0)
      std::memcpy(&field.bytes[random() % words * sizeof field.number], &field.number,
                  sizeof field.number);
    break;
  }
  return encoded(message);
}

}  // namespace
}  // namespace graft::fuzz

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  using namespace graft::fuzz;
  Random random(seed);
  if (size == 0 || random() % 3 == 0) return LLVMFuzzerMutate(data, size, most);
  const std::string old(data, data + size);
  const size_t end = std::min(old.find(separator), size);
  const std::string fresh = old[0] == '{'
                                ? mutated_json(old, random)
                                : mutated_message(old.substr(0, end), random) + old.substr(end);
  if (fresh == old || fresh.size() > most) return LLVMFuzzerMutate(data, size, most);
  std::ranges::copy(fresh, data);
  return fresh.size();
}
