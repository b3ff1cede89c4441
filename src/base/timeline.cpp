#include "base/timeline.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"

namespace graft {
namespace {

/// They make a trace of about 200 MB. The summary goes on counting.
constexpr size_t most_events = 1 << 20;

double microseconds(Timeline::Time::duration time) {
  return std::chrono::duration<double, std::micro>(time).count();
}

std::string as_json(const nlohmann::json& value) {
  return value.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace

Timeline::Span::Span(Timeline* timeline, const std::string& track, const std::string& title)
    : timeline_(timeline) {
  if (timeline == nullptr) return;
  subject_ = timeline->enrol({track, title});
  start_ = Time::now();
}

Timeline::Span::~Span() {
  if (timeline_ != nullptr) timeline_->add(subject_, start_, Time::now());
}

Timeline::Timeline(std::string folder) : folder_(std::move(folder)), process_(getpid()) {}

std::shared_ptr<Timeline> Timeline::open(const std::string& folder) {
  // Never destroyed: sessions may outlive `main`.
  static auto* const mutex = new ForkSafeMutex;
  static auto* const all = new std::map<std::string, Timeline*>;
  make_folder(folder);
  const std::lock_guard lock(*mutex);
  if (all->empty())
    std::atexit([] {
      const std::lock_guard last(*mutex);
      for (const auto& [place, timeline] : *all) timeline->write();
    });
  Timeline*& timeline = (*all)[folder];
  if (timeline == nullptr) timeline = new Timeline(folder);
  return {timeline, [](Timeline* done) { done->write(); }};
}

size_t Timeline::enrol(Subject subject) {
  const std::lock_guard lock(mutex_);
  const auto [entry, is_new] = numbers_.try_emplace(std::move(subject), tallies_.size());
  if (is_new) tallies_.push_back({&entry->first});
  return entry->second;
}

void Timeline::add(size_t subject, Time::time_point start, Time::time_point end) {
  const std::lock_guard lock(mutex_);
  ++tallies_[subject].calls;
  tallies_[subject].total += end - start;
  if (events_.size() < most_events) events_.push_back({subject, start, end});
  is_written_ = false;
}

void Timeline::count(const std::string& what, int64_t amount) {
  const std::lock_guard lock(mutex_);
  if (std::exchange(last_amounts_[what], amount) != amount && events_.size() < most_events)
    amounts_.push_back({what, Time::now(), amount});
}

void Timeline::write() {
  const std::lock_guard lock(mutex_);
  // A forked child has a copy of its parent's.
  if (getpid() != process_ || std::exchange(is_written_, true)) return;
  try {
    write_file(folder_ + "/trace.json", trace());
    write_file(folder_ + "/summary.csv", summary());
    if (events_.size() == most_events)
      warn(sformat("the trace in '{}' ends after {} events", folder_, most_events));
  } catch (const std::exception& error) {
    warn(sformat("the profile is lost: {}", error.what()));
  }
}

/// In Chrome's trace event format. Spans of one track may only nest, so others get a row more.
std::string Timeline::trace() const {
  std::vector<std::string> heads, lines;
  for (const Tally& tally : tallies_) {
    nlohmann::json details = nlohmann::json::object();
    if (!tally.subject->detail.empty()) details["what"] = tally.subject->detail;
    for (const Subject::Node& node : tally.subject->nodes) details["nodes"].push_back(node.name);
    heads.push_back(sformat(R"("name":{},"cat":{},"args":{})", as_json(tally.subject->title),
                            as_json(tally.subject->track), as_json(details)));
  }

  struct Row {
    int number;
    Time::time_point busy_until;
  };
  std::map<std::string_view, std::vector<Row>> tracks;
  std::vector<Event> events = events_;
  std::ranges::stable_sort(events, {}, &Event::start);
  for (int count = 0; const Event& event : events) {
    const std::string& track = tallies_[event.subject].subject->track;
    std::vector<Row>& rows = tracks[track];
    auto row = std::ranges::find_if(rows, [&](Row each) { return each.busy_until <= event.start; });
    if (row == rows.end()) {
      row = rows.insert(row, {++count, {}});
      lines.push_back(
          sformat(R"({{"name":"thread_name","ph":"M","pid":{},"tid":{},"args":{{"name":{}}}}})",
                  process_, count, as_json(track)));
    }
    row->busy_until = event.end;
    lines.push_back(sformat(R"({{{},"ph":"X","pid":{},"tid":{},"ts":{:.3f},"dur":{:.3f}}})",
                            heads[event.subject], process_, row->number,
                            microseconds(event.start.time_since_epoch()),
                            microseconds(event.end - event.start)));
  }
  for (const auto& [what, time, amount] : amounts_)
    lines.push_back(sformat(R"({{"name":{},"ph":"C","pid":{},"ts":{:.3f},"args":{{"bytes":{}}}}})",
                            as_json(what), process_, microseconds(time.time_since_epoch()),
                            amount));
  return sformat("{{\"displayTimeUnit\":\"ms\",\"traceEvents\":[\n{}\n]}}\n", join(lines, ",\n"));
}

std::string Timeline::summary() const {
  struct Line {
    int64_t calls = 0;
    double total = 0;
    std::string fused_into;
  };
  std::map<Subject::Node, Line> by_node;
  double whole = 0;
  for (const auto& [subject, calls, total] : tallies_)
    for (const Subject::Node& node : calls > 0 ? subject->nodes : std::vector<Subject::Node>()) {
      Line& line = by_node[node];
      if (node != subject->nodes.front()) {
        line.fused_into = subject->nodes.front().name;
        continue;
      }
      line.calls += calls;
      line.total += microseconds(total);
      whole += microseconds(total);
    }
  std::vector<std::pair<Subject::Node, Line>> lines(by_node.begin(), by_node.end());
  std::ranges::stable_sort(lines, std::greater(), [](auto& each) { return each.second.total; });
  std::string text = "node,op,launches,total_ms,share,fused_into\n";
  for (const auto& [node, line] : lines)
    text +=
        sformat("{},{},{},{:.6f},{:.4f},{}\n", csv_cell(node.name), csv_cell(node.op), line.calls,
                line.total / 1000, whole > 0 ? line.total / whole : 0, csv_cell(line.fused_into));
  return text;
}

}  // namespace graft
