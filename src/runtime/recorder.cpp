#include "runtime/recorder.h"

#include <algorithm>
#include <thread>

namespace graft {
namespace {

using namespace std::chrono_literals;

std::string track_of(const Step& step, const Program& program) {
  constexpr const char* names[] = {"host",      "kernels",     "uploads",
                                   "downloads", "collectives", "network"};
  const std::string name = names[static_cast<size_t>(step.lane)];
  return step.lane == Lane::host || step.lane == Lane::network
             ? name
             : sformat("{}: {}", program.device->name(), name);
}

Timeline::Subject subject_of(const Step& step, const Program& program) {
  Timeline::Subject subject{track_of(step, program)};
  if (step.provider == nullptr) {
    const bool stays_on_host = step.lane == Lane::host;
    subject.title = stays_on_host ? "copy" : step.lane == Lane::upload ? "upload" : "download";
    if (const Value value = program.slots[step.slots[0]].value) subject.detail = value.type().str();
    subject.nodes = {{stays_on_host ? "(copies)" : sformat("({}s)", subject.title), ""}};
    return subject;
  }
  const Node& anchor = *step.region.anchor;
  Origins origins = anchor.origins;
  std::vector<std::string_view> ops;
  for (const Node* node : step.region.nodes) {
    merge_origins(origins, node->origins);
    ops.push_back(node->op->name);
  }
  subject.title = step.is_collective() ? std::string(anchor.op->name) : anchor.label();
  subject.detail = sformat("{}/{}: {} to {}", step.provider->device.name(), step.provider->name,
                           join(ops, " "), step.region.outputs.back().type());
  if (step.is_collective() || origins.empty())
    subject.nodes = {{sformat("({})", anchor.op->name), ""}};
  for (const auto& origin : step.is_collective() ? Origins() : origins)
    subject.nodes.push_back({origin->name, origin->op + (origin->is_gradient ? " gradient" : "")});
  return subject;
}

}  // namespace

Tracks::Tracks(Timeline& timeline, const Program& program) : timeline(timeline) {
  for (const Step& step : program.steps)
    subjects.push_back(timeline.enrol(subject_of(step, program)));
}

Recorder::Recorder(std::shared_ptr<const Tracks> tracks, const Program& program)
    : tracks_(std::move(tracks)), program_(program), ends_(program.steps.size()) {}

void Recorder::note(size_t step, Time::time_point start) {
  tracks_->timeline.add(tracks_->subjects[step], start, ends_[step] = Time::now());
}

std::function<void()> Recorder::noting(size_t step, std::function<void()> work) const {
  return [tracks = tracks_, step, work = std::move(work)] {
    const Time::time_point start = Time::now();
    work();
    tracks->timeline.add(tracks->subjects[step], start, Time::now());
  };
}

void Recorder::expect(size_t step, Time::time_point handed_out, Fence end) {
  pending_[program_.steps[step].lane].push_back({step, handed_out, std::move(end)});
}

bool Recorder::sweep() {
  // In the Program's order, so that what a step has waited for is noted before it.
  std::vector<const Pending*> ended;
  for (const Lane lane : lanes)
    for (size_t& next = noted_[lane];
         next < pending_[lane].size() && pending_[lane][next].end.has_passed(); ++next)
      ended.push_back(&pending_[lane][next]);
  std::ranges::sort(ended, {}, &Pending::step);
  for (const Pending* each : ended) {
    const Step& step = program_.steps[each->step];
    Time::time_point start = std::max(each->handed_out, free_since_[step.lane]);
    for (const size_t awaited : step.waits) start = std::max(start, ends_[awaited]);
    note(each->step, start);
    free_since_[step.lane] = ends_[each->step];
  }
  return !ended.empty();
}

void Recorder::follow(size_t end) {
  const auto is_behind = [&](Lane lane) {
    return noted_[lane] < pending_[lane].size() && pending_[lane][noted_[lane]].step < end;
  };
  for (Time::time_point news = Time::now(); Time::now() - news < 500ms;) {
    if (sweep()) news = Time::now();
    if (std::ranges::none_of(lanes, is_behind)) return;
    std::this_thread::sleep_for((Time::now() - news) / 16 + 1us);
  }
}

}  // namespace graft
