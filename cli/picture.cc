#include "cli/picture.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <queue>
#include <set>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "cli/origins.h"
#include "llvm/Support/JSON.h"

namespace graft {
namespace {

using Buffer = CodeSummary::BufferSummary;
using Call = CodeSummary::KernelCall;

constexpr int kWidth = 1240;
constexpr int kHeadingHeight = 64;
constexpr int kRowHeight = 28;
constexpr int kBoxHeight = 20;
constexpr int kBoxLeft = 130;
constexpr int kBoxWidth = 700;
constexpr int kLoopIndent = 14;
constexpr double kCharacterWidth = 7.25;
constexpr int kMemoryLeft = 860;
constexpr int kMemoryWidth = 360;

constexpr char kStyle[] =
    "text{font:12px monospace;fill:#1c2430;white-space:pre}"
    ".heading{font-size:15px;font-weight:bold}.note{fill:#5b6675}"
    "path{fill:none;stroke:#5b6675;stroke-opacity:.7}path:hover{stroke:#c2410c;stroke-width:3}"
    "rect{stroke:#5b6675;stroke-width:.6}.leaf{fill:#fff}.frame{fill:#f6f7f9;stroke:#cfd4dc}";

// Safe between tags. XML has no way to write most control characters.
std::string Escaped(const std::string& text) {
  std::string valid = llvm::json::isUTF8(text) ? text : llvm::json::fixUTF8(text);
  std::ranges::replace_if(valid, [](unsigned char c) { return c < ' ' && c != '\n'; }, '?');
  return absl::StrReplaceAll(
      valid, {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\uFFFE", "?"}, {"\uFFFF", "?"}});
}

std::string Shortened(const std::string& text, int width) {
  size_t room = static_cast<size_t>(width / kCharacterWidth);
  if (text.size() <= room) return text;
  do {
    --room;
  } while (room > 0 && (text[room] & 0xC0) == 0x80);
  return text.substr(0, room) + "…";
}

const char* ColorOf(const std::string& kind) {
  if (kind == "contraction") return "#bfdbfe";
  if (kind == "pointwise") return "#d9f0c8";
  return kind == "rows" ? "#fde6b0" : "#e6d8f5";
}

class FunctionPicture {
 public:
  FunctionPicture(const Descriptor& descriptor, const CodeSummary::FunctionSummary& summary,
                  int top, std::string& svg)
      : descriptor_(descriptor),
        summary_(summary),
        top_(top + kHeadingHeight),
        svg_(svg),
        writers_(summary.buffers.size()) {}

  // Returns the lowest coordinate that it used.
  int Draw() {
    DrawText(16, top_ - 38, "heading", Shortened(descriptor_.source().name, kBoxWidth));
    DrawText(kBoxLeft, top_ - 12, "note",
             absl::StrCat("kernel calls in order: ", summary_.calls.size(),
                          "; lines carry values, and loops are indented"));
    for (const Call& call : summary_.calls) DrawCall(call);
    for (int buffer = 0; buffer < std::ssize(summary_.buffers); ++buffer) {
      if (summary_.buffers[buffer].kind != "result") continue;
      const std::set<int> sources = SourcesOf({buffer});
      DrawEdges(sources, DrawLeaf(summary_.buffers[buffer], descriptor_.result()));
    }
    DrawWorkspace();
    return TopOf(rows_);
  }

 private:
  int TopOf(int row) const { return top_ + row * kRowHeight; }

  void DrawText(double x, int y, const char* style, const std::string& text) {
    absl::StrAppendFormat(&svg_, "<text x='%.0f' y='%d' class='%s'>%s</text>\n", x, y, style,
                          Escaped(text));
  }

  // Returns its row.
  int DrawBox(int depth, const std::string& look, const std::string& label,
              const std::string& tooltip) {
    const int indent = std::min(depth, 8) * kLoopIndent;
    absl::StrAppendFormat(
        &svg_, "<g><title>%s</title><rect x='%d' y='%d' width='%d' height='%d' %s/>\n",
        Escaped(tooltip), kBoxLeft + indent, TopOf(rows_), kBoxWidth - indent, kBoxHeight, look);
    DrawText(kBoxLeft + indent + 8, TopOf(rows_) + 14, "label",
             Shortened(label, kBoxWidth - indent - 16));
    svg_ += "</g>\n";
    indents_.push_back(indent);
    return rows_++;
  }

  int DrawLeaf(const Buffer& buffer, const graft_tree& tree) {
    // Leaves past the signature's hold the model's variables.
    const bool is_named = buffer.place && *buffer.place < tree.leaf_count;
    const std::string label =
        absl::StrCat(is_named ? tree.leaves[*buffer.place].path : "a variable", ": ", buffer.type);
    return DrawBox(0, "rx='10' class='leaf'", label, buffer.kind + " " + label);
  }

  // The rows that last wrote these buffers. An argument gets its row when it is first read.
  std::set<int> SourcesOf(std::vector<int> pending) {
    std::set<int> rows, seen;
    while (!pending.empty()) {
      const int index = pending.back();
      pending.pop_back();
      if (!seen.insert(index).second) continue;
      const Buffer& buffer = summary_.buffers[index];
      if (buffer.kind == "argument" && writers_[index].empty()) {
        writers_[index] = {DrawLeaf(buffer, descriptor_.arguments())};
      }
      rows.insert(writers_[index].begin(), writers_[index].end());
      if (!updated_.contains(index)) {
        pending.insert(pending.end(), buffer.copied_from.begin(), buffer.copied_from.end());
      }
    }
    return rows;
  }

  void DrawCall(const Call& call) {
    const std::set<int> sources = SourcesOf(call.reads);
    const std::string place = call.placement.empty() ? "" : " [" + call.placement + "]";
    const std::string head =
        absl::StrFormat("#%d %s %s%s", call.kernel, call.kind, call.result_type, place);
    const int row =
        DrawBox(call.loop_depth, absl::StrCat("rx='3' fill='", ColorOf(call.kind), "'"),
                head + "  " + ListOrigins(call, 8), head + "\n" + ListOrigins(call, 64));
    call_rows_.push_back(row);
    DrawEdges(sources, row);
    for (int buffer : call.writes) {
      // The parts of a concatenation have one buffer. An update in place replaces its writers.
      if (std::ranges::count(call.reads, buffer) > 0) {
        writers_[buffer].clear();
        updated_.insert(buffer);
      }
      writers_[buffer].push_back(row);
    }
  }

  void DrawEdges(const std::set<int>& sources, int row) {
    for (int source : sources) {
      if (source + 1 == row) {
        absl::StrAppendFormat(&svg_, "<path d='M%d %dV%d'/>\n",
                              kBoxLeft + std::max(indents_[source], indents_[row]) + 20,
                              TopOf(source) + kBoxHeight, TopOf(row));
        continue;
      }
      const double bulge = kBoxLeft - std::min(160.0, 28 * std::log2(row - source));
      const int from = TopOf(source) + kBoxHeight * 2 / 3, to = TopOf(row) + kBoxHeight / 3;
      absl::StrAppendFormat(&svg_, "<path d='M%d %dC%.0f %d %.0f %d %d %d'/>\n",
                            kBoxLeft + indents_[source], from, bulge, from, bulge, to,
                            kBoxLeft + indents_[row], to);
    }
  }

  void DrawBuffer(const Buffer& buffer, double left, double width) {
    const int top = TopOf(call_rows_[buffer.first_call]);
    const int height = TopOf(call_rows_[buffer.last_call]) + kBoxHeight - top;
    const std::string size = buffer.bytes ? FormatBytes(*buffer.bytes) : buffer.type;
    const std::string where =
        buffer.place ? absl::StrCat(", ", size, " at offset ", *buffer.place) : "";
    absl::StrAppendFormat(
        &svg_, "<g><title>%s</title><rect x='%.1f' y='%d' width='%.1f' height='%d' fill='%s'/>\n",
        Escaped(buffer.type + where), left, top, std::max(width, 1.0), height,
        ColorOf(summary_.calls[buffer.first_call].kind));
    if (static_cast<double>(size.size()) * kCharacterWidth + 6 <= width) {
      DrawText(left + 3, top + 14, "note", size);
    }
    svg_ += "</g>\n";
  }

  // Buffers whose sizes the call decides have no scale, so each takes a free lane.
  void DrawInLanes(const std::multimap<int, const Buffer*>& by_start, double left, double width) {
    using Lane = std::pair<int, int>;  // Its last call, and its number.
    std::priority_queue<Lane, std::vector<Lane>, std::greater<>> lanes;
    std::vector<std::pair<const Buffer*, int>> placed;
    for (const auto& [start, buffer] : by_start) {
      int lane = static_cast<int>(lanes.size());
      if (!lanes.empty() && lanes.top().first < start) {
        lane = lanes.top().second;
        lanes.pop();
      }
      lanes.emplace(buffer->last_call, lane);
      placed.emplace_back(buffer, lane);
    }
    for (const auto& [buffer, lane] : placed) {
      const double lane_width = width / static_cast<double>(lanes.size());
      DrawBuffer(*buffer, left + lane * lane_width, lane_width);
    }
  }

  void DrawWorkspace() {
    std::vector<const Buffer*> fixed;
    std::multimap<int, const Buffer*> dynamic;
    int64_t extent = 1;
    for (const Buffer& buffer : summary_.buffers) {
      if (buffer.kind != "workspace" || buffer.first_call < 0 || call_rows_.empty()) continue;
      if (buffer.place && buffer.bytes) {
        fixed.push_back(&buffer);
        extent = std::max(extent, *buffer.place + *buffer.bytes);
      } else {
        dynamic.emplace(buffer.first_call, &buffer);
      }
    }
    const auto& size = summary_.workspace_size;
    DrawText(kMemoryLeft, top_ - 28, "label",
             "workspace: " + (size ? FormatBytes(*size) : "depends on the sizes"));
    DrawText(kMemoryLeft, top_ - 12, "note",
             dynamic.empty() ? "offset across, time down" : "time down; not to scale");
    absl::StrAppendFormat(&svg_, "<rect x='%d' y='%d' width='%d' height='%d' class='frame'/>\n",
                          kMemoryLeft, top_ - 4, kMemoryWidth, rows_ * kRowHeight);
    const double share = dynamic.empty() ? 1 : fixed.empty() ? 0 : 0.25;
    const double scale = share * kMemoryWidth / static_cast<double>(extent);
    for (const Buffer* buffer : fixed) {
      DrawBuffer(*buffer, kMemoryLeft + static_cast<double>(*buffer->place) * scale,
                 static_cast<double>(*buffer->bytes) * scale);
    }
    DrawInLanes(dynamic, kMemoryLeft + share * kMemoryWidth, (1 - share) * kMemoryWidth);
  }

  const Descriptor& descriptor_;
  const CodeSummary::FunctionSummary& summary_;
  const int top_;
  std::string& svg_;
  int rows_ = 0;
  std::vector<int> indents_;               // By row.
  std::vector<int> call_rows_;             // By call.
  std::vector<std::vector<int>> writers_;  // Rows, by buffer.
  std::set<int> updated_;                  // Buffers that a kernel has changed in place.
};

}  // namespace

std::string DrawSvg(const Descriptors& descriptors, const CodeSummary& summary) {
  std::string body;
  int height = 0;
  for (size_t i = 0; i < descriptors.size(); ++i) {
    height = FunctionPicture(*descriptors[i], summary.functions[i], height, body).Draw() + 12;
  }
  return absl::StrFormat(
      "<svg xmlns='http://www.w3.org/2000/svg' width='%1$d' height='%2$d' viewBox='0 0 %1$d "
      "%2$d'>\n"
      "<style>%3$s</style>\n<rect width='%1$d' height='%2$d' style='fill:#fff;stroke:none'/>\n"
      "%4$s</svg>\n",
      kWidth, height, kStyle, body);
}

std::string FormatBytes(int64_t count) {
  if (count < 10'000) return absl::StrCat(count, " bytes");
  if (count < 1'000'000) return absl::StrFormat("%.1f KB", count / 1e3);
  return absl::StrFormat("%.1f MB", count / 1e6);
}

}  // namespace graft
