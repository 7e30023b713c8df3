// Streams, events and graphs, as one graph of work. Nothing runs until the host waits for something, and then
// whatever is ready runs in a varying order; so a missing dependency shows as a wrong result.
#include <sched.h>

#include <algorithm>
#include <chrono>
#include <memory>
#include <set>
#include <utility>

#include "host_gpu.hpp"

namespace {

// Works are numbered as they are queued, and each is in a chain, whose works are in order. A clock has, for
// each chain, the last work that is known to be earlier.
using Clock = std::vector<std::uint32_t>;
std::vector<std::size_t> chain_of_work;  // from work 1
std::size_t n_chains = 1;                // the first has the waits for everything
Clock host_clock;
const Clock* clock_in_hand = nullptr;
long n_graphs_launched = 0;
int n_graphs_in_flight = 0;

void advance(Clock& clock, const Clock& other) {
  clock.resize(std::max(clock.size(), other.size()));
  for (std::size_t i = 0; i < other.size(); ++i) clock[i] = std::max(clock[i], other[i]);
}

struct Work {
  std::function<bool()> run;
  std::vector<std::shared_ptr<Work>> after;
  std::uint32_t number = 0;
  Clock clock;
  bool is_done = false;
  std::chrono::steady_clock::time_point end;
};
using WorkPointer = std::shared_ptr<Work>;

std::vector<WorkPointer> pending_work;
HostGraph* open_capture = nullptr;

}  // namespace

struct HostGraph {
  struct Node {
    std::function<bool()> run;
    std::set<std::size_t> after;
    std::size_t chain = 0;
    cudaEvent_t stamps = nullptr;
  };
  std::vector<Node> nodes;
  std::vector<cudaStream_t> streams;  // in the capture; the first began it
};

struct HostStream {
  std::size_t chain = 0;  // and the next is for the nodes that were captured from it
  WorkPointer last;
  bool is_captured = false;
  std::set<std::size_t> last_nodes;
};

struct HostEvent {
  bool is_timed = false;
  WorkPointer work;
  // If its last record was in a capture, it only stands for some nodes of that.
  bool is_captured = false;
  const HostGraph* capture = nullptr;
  std::set<std::size_t> nodes;
};

namespace {

using host_gpu::require;

WorkPointer add_work(std::function<bool()> run, std::vector<WorkPointer> after, std::size_t chain) {
  std::erase(after, nullptr);
  Clock clock(n_chains);
  advance(clock, host_clock);
  for (const WorkPointer& earlier : after) advance(clock, earlier->clock);
  chain_of_work.push_back(chain);
  const std::uint32_t number = clock[chain] = chain_of_work.size();
  return pending_work.emplace_back(
      std::make_shared<Work>(Work{std::move(run), std::move(after), number, std::move(clock)}));
}

bool nothing_to_do() {
  return true;
}

// False if `goal` waits for another process.
bool work_until(const WorkPointer& goal) {
  if (!goal) return true;
  const host_gpu::AsDevice scope;
  // For a while the oldest work goes first, or the newest, so that one stream can get far ahead of another.
  const auto preference = host_gpu::generator()() % 3;
  while (!goal->is_done) {
    std::vector<WorkPointer> ready;
    std::ranges::copy_if(pending_work, std::back_inserter(ready), [](const WorkPointer& work) {
      return std::ranges::all_of(work->after, &Work::is_done);
    });
    if (preference == 1) std::ranges::reverse(ready);
    if (preference == 2) std::ranges::shuffle(ready, host_gpu::generator());
    const auto done = std::ranges::find_if(ready, [](const WorkPointer& work) {
      host_gpu::moment = {{work->number}};
      clock_in_hand = &work->clock;
      return work->run();
    });
    if (done == ready.end()) return false;
    **done = {.clock = std::move((*done)->clock), .is_done = true, .end = std::chrono::steady_clock::now()};
    std::erase(pending_work, *done);
  }
  advance(host_clock, goal->clock);
  return true;
}

void block_on(const WorkPointer& goal) {
  require(open_capture == nullptr, "nothing may be synchronised during a capture");
  ++host_gpu::counts().synchronizations;
  while (!work_until(goal)) sched_yield();
}

}  // namespace

namespace host_gpu {

bool follows_work(std::uint32_t work) {
  const std::size_t chain = chain_of_work[work - 1];
  return chain < clock_in_hand->size() && (*clock_in_hand)[chain] >= work;
}

long graphs_launched() {
  return n_graphs_launched;
}
int graphs_in_flight() {
  return n_graphs_in_flight;
}

bool is_capturing() {
  return open_capture != nullptr;
}

void enqueue(cudaStream_t stream, std::function<bool()> work) {
  require(stream != nullptr, "the default stream is not used");
  require(stream->is_captured == is_capturing(),
          "work on a stream outside the capture would be missing from the graph");
  if (!stream->is_captured) {
    stream->last = add_work(std::move(work), {stream->last}, stream->chain);
    return;
  }
  open_capture->nodes.push_back({std::move(work), stream->last_nodes, stream->chain + 1});
  stream->last_nodes = {open_capture->nodes.size() - 1};
}

void synchronize() {
  block_on(add_work(nothing_to_do, pending_work, 0));
}

}  // namespace host_gpu

cudaError_t cudaDeviceSynchronize() {
  host_gpu::synchronize();
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  host_gpu::device();
  *stream = new HostStream{std::exchange(n_chains, n_chains + 2)};
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  delete stream;
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  block_on(stream->last);
  return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  // The fault is a stream that waits for no other.
  if (host_gpu::has_fault("lost_waits")) return cudaSuccess;
  if (!event->is_captured) {
    require(!stream->is_captured, "a capture may not wait for work outside it");
    stream->last = add_work(nothing_to_do, {stream->last, event->work}, stream->chain);
    return cudaSuccess;
  }
  require(open_capture != nullptr && event->capture == open_capture,
          "a captured event means nothing outside its capture");
  if (!std::exchange(stream->is_captured, true)) open_capture->streams.push_back(stream);
  stream->last_nodes.insert(event->nodes.begin(), event->nodes.end());
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  host_gpu::device();
  *event = new HostEvent{.is_timed = flags != cudaEventDisableTiming};
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags) {
  if (flags == cudaEventRecordExternal) {
    require(stream->is_captured, "an external record is only for captures");
    host_gpu::enqueue(stream, nothing_to_do);
    open_capture->nodes.back().stamps = event;
  } else if (stream->is_captured) {
    *event = {event->is_timed, nullptr, true, open_capture, stream->last_nodes};
  } else {
    host_gpu::enqueue(stream, nothing_to_do);
    *event = {event->is_timed, stream->last};
  }
  return cudaSuccess;
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  require(open_capture == nullptr && !event->is_captured,
          "an event may not be queried in a capture, nor a captured one at all");
  return work_until(event->work) ? cudaSuccess : cudaErrorNotReady;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  require(!event->is_captured, "a captured event may not be waited for");
  block_on(event->work);
  return cudaSuccess;
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  for (const HostEvent* event : {start, end})
    require(event->is_timed && event->work, "only events that were recorded with timing have a time");
  if (!start->work->is_done || !end->work->is_done) return cudaErrorNotReady;
  *milliseconds = std::chrono::duration<float, std::milli>(end->work->end - start->work->end).count();
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  require(open_capture == nullptr, "captures do not nest");
  open_capture = new HostGraph{.streams = {stream}};
  stream->is_captured = true;
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  require(open_capture != nullptr && open_capture->streams[0] == stream,
          "a capture ends on the stream that began it");
  *graph = std::exchange(open_capture, nullptr);
  std::set<std::size_t> joined = stream->last_nodes;
  for (std::size_t i = (*graph)->nodes.size(); i-- > 0;) {
    require(joined.contains(i), "every stream of a capture must be joined to the first");
    joined.insert((*graph)->nodes[i].after.begin(), (*graph)->nodes[i].after.end());
  }
  for (HostStream* member : (*graph)->streams) *member = {member->chain, member->last};
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* ready, cudaGraph_t graph, unsigned long long /*flags*/) {
  // The fault is a driver that takes no graph.
  if (host_gpu::has_fault("no_graphs")) return cudaErrorLaunchFailure;
  *ready = new HostGraph(*graph);
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graph, cudaStream_t stream) {
  require(open_capture == nullptr, "a graph may not be launched in a capture");
  // The faults are a GPU that another process has filled, and one that has stopped answering.
  if (host_gpu::has_fault("full_gpu")) return cudaErrorMemoryAllocation;
  if (host_gpu::has_fault("lost_gpu")) return cudaErrorLaunchFailure;
  host_gpu::Counts& counts = host_gpu::counts();
  ++counts.graph_launches;
  ++n_graphs_launched;
  ++n_graphs_in_flight;
  std::vector<WorkPointer> works;
  std::vector<long> depths;
  for (const HostGraph::Node& node : graph->nodes) {
    std::vector<WorkPointer> after{stream->last};
    long depth = 0;
    for (const std::size_t earlier : node.after) {
      after.push_back(works[earlier]);
      depth = std::max(depth, depths[earlier]);
    }
    depths.push_back(depth + 1);
    works.push_back(add_work(node.run, after, node.chain));
    if (node.stamps != nullptr) *node.stamps = {node.stamps->is_timed, works.back()};
  }
  counts.graph_nodes = std::ssize(depths);
  counts.longest_chain = std::ranges::max(depths);
  stream->last = add_work([] { return n_graphs_in_flight-- > 0; }, works, stream->chain);
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graph) {
  return cudaGraphDestroy(graph);
}
