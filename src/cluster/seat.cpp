// Each launcher makes claims, and each claim names its variable. They must all agree.
#include "cluster/seat.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>

#include "base/error.h"
#include "base/hash.h"
#include "base/json.h"
#include "base/system.h"
#include "base/text.h"
#include "cluster/rank_table.h"

namespace graft {
namespace {

constexpr int64_t last_port = 65535;

std::string variable(const char* name) { return trimmed(environment(name)); }

bool is_set(const char* name) { return !variable(name).empty(); }

int64_t whole_number(const std::string& source, const std::string& text, int64_t most) {
  int64_t number = -1;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, number).ptr != end || number < 0 || number > most)
    throw bad_input("{} cannot be '{}'", source, text)
        .remedy(sformat("a whole number from 0 to {}", most));
  return number;
}

std::optional<int64_t> number(const char* name, int64_t most = most_ranks) {
  return is_set(name) ? std::optional(whole_number(name, variable(name), most)) : std::nullopt;
}

struct Endpoint {
  /// "host:port", "[::1]:port", or only the port.
  Endpoint(const std::string& source, const std::string& text) {
    const size_t colon = text.rfind(':');
    if (colon != std::string::npos) host = text.substr(0, colon);
    std::erase_if(host, [](char c) { return c == '[' || c == ']'; });
    port = whole_number("the port in " + source, text.substr(colon + 1), last_port);
  }

  std::string host;
  int64_t port;
};

class Claim {
 public:
  explicit Claim(const char* subject) : subject_(subject) {}

  void add(const std::string& by, int64_t claimed) {
    if (value && *value != claimed)
      throw bad_input("{} says that {} is {}, but {} says {}", source, subject_, *value, by,
                      claimed)
          .remedy("unset one of the two");
    if (!value) source = by;
    value = claimed;
  }
  void read(const char* name) {
    if (const std::optional<int64_t> claimed = number(name)) add(name, *claimed);
  }

  std::optional<int64_t> value;
  std::string source;

 private:
  const char* subject_;
};

class Survey {
 public:
  Seat run(const std::string& rendezvous) {
    // Outside Ascend's scripts, the shorter name may mean anything.
    const bool is_ascend = is_set("RANK_ID") || is_set("RANK_TABLE_FILE") || is_set("CM_CHIEF_IP");
    seat_.device =
        number(is_set("ASCEND_DEVICE_ID") || !is_ascend ? "ASCEND_DEVICE_ID" : "DEVICE_ID");
    // These start on each machine of a cluster's own launcher, whose variables they pass on.
    const bool is_innermost = is_set("TORCHELASTIC_RUN_ID") || is_set("GRAFT_RUN_ID");
    torchrun();
    if (!is_innermost) paddle();
    if (!is_innermost && !is_set("PADDLE_TRAINER_ID")) mpi();
    tensorflow();
    if (seat_.role != "worker") return {.role = seat_.role, .device = seat_.device};
    if (is_set("RANK_TABLE_FILE") && is_set("CM_CHIEF_IP"))
      throw bad_input("both RANK_TABLE_FILE and CM_CHIEF_IP are set")
          .remedy("unset one of the two");
    rank_.read("RANK_ID");
    size_.read("RANK_SIZE");
    if (is_set("RANK_TABLE_FILE")) rank_table();
    if (is_set("CM_CHIEF_IP") || is_set("CM_WORKER_SIZE")) chief();
    // A batch script has Slurm's variables too, without being one of its tasks.
    if (!is_innermost && is_set("SLURM_PROCID") &&
        (size_.source.empty() || size_.source == "WORLD_SIZE") &&
        (is_set("SLURM_STEP_ID") || !is_set("SLURM_JOB_NAME")))
      slurm();
    return settle(rendezvous);
  }

 private:
  void note_run(std::initializer_list<const char*> names) {
    for (const char* name : names)
      if (is_set(name)) seat_.run += variable(name) + " ";
  }

  void note_locals(const char* rank, const char* size) {
    if (!local_rank_) local_rank_ = number(rank);
    if (!seat_.local_size) seat_.local_size = number(size);
  }

  void meet_at(const std::string& host, int64_t port = 0) {
    if (seat_.host.empty()) seat_.host = host;
    if (seat_.port == 0) seat_.port = port;
  }

  /// By rank. The first is free for the rendezvous.
  void read_endpoints(const std::string& source, const std::vector<std::string>& texts) {
    std::vector<std::string> hosts;
    for (const std::string& text : texts) hosts.push_back(Endpoint(source, text).host);
    size_.add(source, std::ssize(hosts));
    meet_at(hosts[0], Endpoint(source, texts[0]).port);
    note_hosts(hosts);
  }

  void note_hosts(const std::vector<std::string>& hosts) {
    if (!rank_.value || *rank_.value >= std::ssize(hosts)) return;
    const auto own = hosts.begin() + *rank_.value;
    if (!local_rank_) local_rank_ = std::count(hosts.begin(), own, *own);
    if (!seat_.local_size) seat_.local_size = std::ranges::count(hosts, *own);
  }

  void torchrun() {
    rank_.read("RANK");
    size_.read("WORLD_SIZE");
    note_locals("LOCAL_RANK", "LOCAL_WORLD_SIZE");
    note_run({"GRAFT_RUN_ID", "TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT"});
    // PyTorch's own store has MASTER_PORT.
    meet_at(variable("MASTER_ADDR"), number("MASTER_PORT", last_port - 1).value_or(-1) + 1);
  }

  void mpi() {
    for (const char* name : {"OMPI_COMM_WORLD_RANK", "PMI_RANK"}) rank_.read(name);
    for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE"}) size_.read(name);
    note_locals("OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE");
    note_locals("MPI_LOCALRANKID", "MPI_LOCALNRANKS");
    note_run({"PMIX_NAMESPACE"});
    if (is_set("SLURM_STEP_ID") && !is_set("OMPI_COMM_WORLD_RANK") && is_set("PMI_RANK")) slurm();
  }

  void slurm() {
    rank_.read("SLURM_PROCID");
    size_.read(is_set("SLURM_STEP_NUM_TASKS") ? "SLURM_STEP_NUM_TASKS" : "SLURM_NTASKS");
    if (!local_rank_) local_rank_ = number("SLURM_LOCALID");
    note_run({"SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_RESTART_COUNT"});
    std::string nodes;
    for (const char* name : {"SLURM_NODELIST", "SLURM_JOB_NODELIST", "SLURM_STEP_NODELIST"})
      if (is_set(name)) nodes = variable(name);
    // The first of "gpu[07-09,12],cpu3" is gpu07.
    std::string first;
    for (size_t at = 0; at < nodes.size() && nodes[at] != ','; ++at) {
      if (nodes[at] != '[') {
        first += nodes[at];
        continue;
      }
      first += nodes.substr(at + 1, nodes.find_first_of("-,]", at) - at - 1);
      at = std::min(nodes.find(']', at), nodes.size());
    }
    meet_at(first);
    if (first == nodes && !nodes.empty()) seat_.local_size = size_.value;
  }

  void paddle() {
    rank_.read("PADDLE_TRAINER_ID");
    size_.read("PADDLE_TRAINERS_NUM");
    note_locals("PADDLE_LOCAL_RANK", "PADDLE_LOCAL_SIZE");
    const std::vector<std::string> endpoints = split_list(variable("PADDLE_TRAINER_ENDPOINTS"));
    if (endpoints.empty()) return;
    if (const auto own = std::ranges::find(endpoints, variable("PADDLE_CURRENT_ENDPOINT"));
        own != endpoints.end())
      rank_.add("PADDLE_CURRENT_ENDPOINT", own - endpoints.begin());
    read_endpoints("PADDLE_TRAINER_ENDPOINTS", endpoints);
  }

  void tensorflow() {
    if (!is_set("TF_CONFIG")) return;
    std::vector<std::string> endpoints;
    int64_t rank = 0;
    try {
      const JsonValue config = JsonValue::parse(variable("TF_CONFIG"));
      const std::optional<JsonValue> task = config.find("task"), cluster = config.find("cluster");
      const std::string type = task ? task->at("type").string() : "";
      if (type == "ps" || type == "evaluator") seat_.role = type;
      if (!task || !cluster || seat_.role != "worker") return;
      const int64_t index = task->find("index") ? task->at("index").integer() : 0;
      rank = -1;
      for (const char* kind : {"chief", "master", "worker"}) {
        const auto tasks =
            cluster->find(kind) ? cluster->at(kind).items() : std::vector<JsonValue>();
        if (kind == type && index >= 0 && index < std::ssize(tasks))
          rank = std::ssize(endpoints) + index;
        for (const JsonValue& each : tasks) endpoints.push_back(each.string());
      }
      if (rank < 0) throw bad_input("its cluster has no {} with the index {}", type, index);
    } catch (const Error& error) {
      throw error.at("TF_CONFIG");
    }
    rank_.add("TF_CONFIG", rank);
    read_endpoints("TF_CONFIG", endpoints);
  }

  void rank_table() {
    const RankTable table = read_rank_table(variable("RANK_TABLE_FILE"));
    const std::vector<RankTable::Row>& rows = table.rows;
    // Ascend's scripts run alone by setting RANK_SIZE to 1, whatever the table.
    if (size_.source == "RANK_SIZE" && size_.value <= 1) return;
    size_.add("RANK_TABLE_FILE", std::ssize(rows));
    std::vector<std::string> servers;
    for (const RankTable::Row& row : rows) servers.push_back(row.server);
    const bool is_one_server = std::ranges::count(servers, servers[0]) == std::ssize(rows);
    for (size_t i = 0; i < rows.size() && !rank_.value; ++i)
      if (rows[i].device == seat_.device &&
          (is_one_server || (is_set("POD_NAME") && rows[i].pod == variable("POD_NAME"))))
        rank_.add("RANK_TABLE_FILE", static_cast<int64_t>(i));
    if (!seat_.device && rank_.value && *rank_.value < std::ssize(rows))
      seat_.device = rows[*rank_.value].device;
    note_hosts(servers);
    note_run({"JOB_ID"});
    meet_at(rows[0].host);
    seat_.rank_table = table.text;
  }

  void chief() {
    for (const char* name : {"CM_CHIEF_IP", "CM_CHIEF_PORT", "CM_CHIEF_DEVICE"})
      if (!is_set(name))
        throw bad_input("{} is set, but {} is not",
                        is_set("CM_CHIEF_IP") ? "CM_CHIEF_IP" : "CM_WORKER_SIZE", name);
    size_.add("CM_WORKER_SIZE", number("CM_WORKER_SIZE").value_or(1));
    meet_at(variable("CM_CHIEF_IP"), number("CM_CHIEF_PORT", last_port).value_or(0));
    note_run({"JOB_ID"});
    if (rank_.value) return;
    const std::string own = variable(is_set("CM_WORKER_IP") ? "CM_WORKER_IP" : "CM_CHIEF_IP");
    const bool is_beside_chief = own == variable("CM_CHIEF_IP");
    const int64_t device = seat_.device.value_or(0);
    if (is_beside_chief && device == number("CM_CHIEF_DEVICE")) rank_.add("CM_CHIEF_DEVICE", 0);
    seat_.ticket = sformat("{} {:05}", is_beside_chief ? "" : own, device);
  }

  Seat settle(const std::string& rendezvous) {
    if (rank_.value > 0 && !size_.value)
      throw bad_input("{} is {}, but nothing says how many ranks there are", rank_.source,
                      *rank_.value)
          .remedy("set WORLD_SIZE");
    seat_.size = std::max<int64_t>(size_.value.value_or(1), 1);
    if (rank_.value >= seat_.size)
      throw bad_input("{} says that the rank is {}, but {} says that there are {}", rank_.source,
                      *rank_.value, size_.source, seat_.size)
          .remedy("ranks count from 0");
    if (!seat_.device) seat_.device = local_rank_;
    if (seat_.size == 1) return seat_;
    if (!rank_.value && seat_.ticket.empty())
      throw bad_input("{} says that there are {} ranks, but nothing says which this is",
                      size_.source, seat_.size)
          .remedy("set RANK, or RANK_ID");
    seat_.rank = rank_.value;

    if (seat_.local_size == seat_.size) seat_.host = "127.0.0.1";
    if (!rendezvous.empty()) {
      const Endpoint told("the option 'rendezvous'", rendezvous);
      seat_.port = told.port;
      if (!told.host.empty()) seat_.host = told.host;
    }
    if (seat_.host.empty())
      throw bad_input("{} says that there are {} ranks, but nothing says where they meet",
                      size_.source, seat_.size)
          .remedy("set MASTER_ADDR to the address of rank 0");
    // Jobs that share a machine then seldom share a port. These lie below the ephemeral ones.
    if (seat_.port == 0)
      seat_.port =
          seat_.run.empty() ? 29501 : 20000 + static_cast<int64_t>(hash_bytes(seat_.run) % 9000);
    return seat_;
  }

  Seat seat_;
  Claim rank_{"the rank"}, size_{"the number of ranks"};
  std::optional<int64_t> local_rank_;
};

}  // namespace

Seat find_seat(const std::string& rendezvous) { return Survey().run(rendezvous); }

}  // namespace graft
