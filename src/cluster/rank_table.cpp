#include "cluster/rank_table.h"

#include <map>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"

namespace graft {
namespace {

constexpr size_t most_mebibytes = 16;

void check_count(const JsonValue& holder, std::string_view key, size_t listed) {
  const std::optional<JsonValue> count = holder.find(key);
  if (count && std::cmp_not_equal(count->integer(), listed))
    throw bad_input("{} is {}, but {} are listed", key, count->integer(), listed)
        .at(count->place());
}

class Reader {
 public:
  std::vector<RankTable::Row> read(const JsonValue& table) {
    if (const JsonValue status = table.at("status");
        lower_case(trimmed(status.string())) != "completed")
      throw bad_input("its status is '{}', and not 'completed'", status.string())
          .remedy("wait until the cluster has finished it");
    if (const std::optional<JsonValue> groups = table.find("group_list")) {
      check_count(table, "group_count", groups->items().size());
      for (const JsonValue& group : groups->items()) read_group(group);
    } else {
      const std::vector<JsonValue> servers = table.at("server_list").items();
      check_count(table, "server_count", servers.size());
      for (const JsonValue& server : servers)
        for (const JsonValue& device : server.at("device").items())
          add(server, device, device.at("rank_id"));
    }

    std::vector<RankTable::Row> rows;
    for (const auto& [rank, row] : rows_) {
      if (rank != std::ssize(rows))
        throw bad_input("it has the rank_id {}, but not {}", rank, rows.size())
            .remedy(sformat("ranks from 0 to {}", rows_.size() - 1));
      rows.push_back(row);
    }
    if (rows.empty()) throw bad_input("it lists no device");
    return rows;
  }

 private:
  void read_group(const JsonValue& group) {
    const std::vector<JsonValue> instances = group.at("instance_list").items();
    const size_t before = rows_.size();
    std::set<std::string> servers;
    for (const JsonValue& instance : instances) {
      servers.emplace(instance.at("server_id").text());
      for (const JsonValue& device : instance.at("devices").items())
        add(instance, device,
            device.find("rank_id") ? device.find("rank_id") : instance.find("rank_id"));
    }
    check_count(group, "instance_count", instances.size());
    check_count(group, "server_num", servers.size());
    for (const char* key : {"device_count", "device_num"})
      check_count(group, key, rows_.size() - before);
  }

  void add(const JsonValue& server, const JsonValue& device, const std::optional<JsonValue>& id) {
    const auto text = [&](const char* key, std::string_view otherwise) {
      const std::optional<JsonValue> value = server.find(key);
      return std::string(value && value->text() != "reserve" ? value->text() : otherwise);
    };
    const std::string name(server.at("server_id").text());
    const RankTable::Row row{name, text("container_ip", text("host_ip", name)),
                             text("pod_name", ""), device.at("device_id").integer()};
    if (row.device < 0) throw device.at("device_id").mistaken_for("a number from 0");
    const int64_t rank = id ? id->integer() : std::ssize(rows_);
    if (!rows_.emplace(rank, row).second)
      throw bad_input("the rank_id {} is a duplicate", rank).at(id.value_or(device).place());
    if (!devices_.emplace(row.server, row.device).second)
      throw bad_input("the device_id {} of '{}' is a duplicate", row.device, row.server)
          .at(device.place());
  }

  std::map<int64_t, RankTable::Row> rows_;
  std::set<std::pair<std::string, int64_t>> devices_;
};

}  // namespace

RankTable read_rank_table(const std::string& path) {
  std::string text = read_text(path, "the rank table", most_mebibytes);
  try {
    return {Reader().read(JsonValue::parse(text)), std::move(text)};
  } catch (const Error& error) {
    throw error.at(path);
  }
}

}  // namespace graft
