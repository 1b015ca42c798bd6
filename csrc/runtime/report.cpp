#include "braze/runtime/report.h"

#include "braze/base/containers.h"
#include "braze/base/format.h"

namespace braze {
namespace {

std::string withPrefix(int64_t count, std::string_view unit) {
  auto value = static_cast<double>(count);
  std::string_view prefixes = " kMGTPE";
  for (; value >= 1000; value /= 1000) prefixes.remove_prefix(1);
  return count < 1000 ? format("{} {}", count, unit) : format("{:.1f} {}{}", value, prefixes[0], unit);
}

// Each op once, in order, with how often it occurs.
std::vector<std::string> countedOps(const SegmentReport& segment) {
  std::vector<std::string> distinct;
  for (const std::string& op : segment.ops) addUnique(distinct, op);
  return mapped(distinct, [&](const std::string& op) {
    const auto count = std::count(segment.ops.begin(), segment.ops.end(), op);
    return count == 1 ? op : format("{} x{}", op, count);
  });
}

std::string escapedForGraphviz(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    if (c == '"' || c == '\\') escaped += '\\';
    escaped += c;
  }
  return escaped;
}

}  // namespace

std::vector<SchedulerType> Report::schedulers() const {
  return mapped(segments, [](const SegmentReport& segment) { return segment.scheduler; });
}

int64_t Report::bytes() const {
  int64_t total = 0;
  for (const SegmentReport& segment : segments) total += segment.bytes;
  return total;
}

std::string toString(const Report& report) {
  constexpr std::string_view kRow = "{:>3}  {:<13}  {:<6}  {:<6}  {:>9}  {:>12}  {}\n";
  std::string text = format(kRow, "#", "scheduler", "device", "launch", "bytes", "FLOPs", "ops");
  for (size_t i = 0; i < report.segments.size(); ++i) {
    const SegmentReport& segment = report.segments[i];
    text += format(kRow, i, segment.scheduler, segment.device, join(segment.launches, ","),
                   withPrefix(segment.bytes, "B"), withPrefix(segment.flops, "FLOP"), join(countedOps(segment)));
    if (!segment.parameters.empty()) text += format("       schedule: {}\n", segment.parameters);
    for (const std::string& refusal : segment.refusals) text += format("       not joined {}\n", refusal);
  }
  return text;
}

std::string toGraphviz(const Report& report) {
  constexpr std::string_view kColours[] = {"gray95",    "lightyellow", "lightsalmon", "lightblue",
                                           "lightcyan", "palegreen",   "aquamarine",  "plum"};
  std::string text =
      "digraph fusion {\n  node [shape=box, style=\"rounded,filled\", fontname=\"Helvetica\", fontsize=11];\n";
  for (size_t i = 0; i < report.segments.size(); ++i) {
    const SegmentReport& segment = report.segments[i];
    const std::vector<std::string> lines =
        concatenated({format("{}: {} on {}", i, segment.scheduler, segment.device),
                      format("{}, {}", withPrefix(segment.bytes, "B"), withPrefix(segment.flops, "FLOP"))},
                     countedOps(segment));
    text += format("  s{} [label=\"{}\", tooltip=\"{}\", fillcolor={}];\n", i, join(lines, "\\n", escapedForGraphviz),
                   join(concatenated({segment.parameters}, segment.refusals), "\\n", escapedForGraphviz),
                   kColours[static_cast<int>(segment.scheduler)]);
    for (const int producer : segment.producers) text += format("  s{} -> s{};\n", producer, i);
  }
  return text + "}\n";
}

}  // namespace braze
