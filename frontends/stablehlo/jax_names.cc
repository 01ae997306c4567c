#include "frontends/stablehlo/jax_names.h"

#include <algorithm>
#include <charconv>
#include <optional>
#include <set>
#include <span>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "compiler/ir/limits.h"
#include "compiler/support/status_macros.h"
#include "llvm/Support/ConvertUTF.h"

namespace graft::stablehlo {
namespace {

using Kind = Tree::Kind;

// One step down from a container of this kind.
struct Step {
  Kind kind;
  std::string key;
  int64_t index = 0;  // In a list.
  bool operator==(const Step&) const = default;
};

// The first step is the argument's name, or `result`. Empty if the leaf has no usable name.
using Path = std::vector<Step>;

// Text leaves out None, empty containers and unused leaves. So many missing items are
// more likely a dict with integer keys.
constexpr int64_t kMostMissingItems = 64;

bool Consume(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

std::string_view Take(std::string_view& text, size_t length) {
  const std::string_view taken = text.substr(0, length);
  text.remove_prefix(taken.size());
  return taken;
}

template <typename Number>
bool ParseNumber(std::string_view digits, int base, Number& number) {
  const char* last = digits.data() + digits.size();
  const auto [end, error] = std::from_chars(digits.data(), last, number, base);
  return error == std::errc() && end == last;
}

std::string TakeIdentifier(std::string_view& text) {
  const auto end = std::ranges::find_if(
      text, [](char c) { return absl::ascii_isascii(c) && !absl::ascii_isalnum(c) && c != '_'; });
  return std::string(Take(text, end - text.begin()));
}

// What follows a backslash in a Python string.
bool AppendEscape(std::string_view& text, std::string& value) {
  const std::string_view letter = Take(text, 1);
  const size_t digits = letter == "x" ? 2 : letter == "u" ? 4 : letter == "U" ? 8 : 0;
  if (digits == 0) {
    value += letter == "n" ? "\n" : letter == "r" ? "\r" : letter == "t" ? "\t" : letter;
    return true;
  }
  unsigned code_point = 0;
  char bytes[UNI_MAX_UTF8_BYTES_PER_CODE_POINT];
  char* end = bytes;
  if (!ParseNumber(Take(text, digits), 16, code_point) ||
      !llvm::ConvertCodePointToUTF8(code_point, end)) {
    return false;
  }
  value.append(bytes, end);
  return true;
}

std::optional<std::string> TakePythonString(std::string_view& text) {
  const std::string_view quote = Take(text, 1);
  std::string value;
  while (!Consume(text, quote)) {
    if (text.empty()) return std::nullopt;
    if (!Consume(text, "\\")) {
      value += Take(text, 1);
    } else if (!AppendEscape(text, value)) {
      return std::nullopt;
    }
  }
  return value;
}

// What follows an opening bracket.
std::optional<Step> TakeSubscript(std::string_view& text) {
  if (text.starts_with('\'') || text.starts_with('"')) {
    std::optional<std::string> key = TakePythonString(text);
    if (!key || !Consume(text, "]")) return std::nullopt;
    return Step{Kind::kDict, *std::move(key)};
  }
  std::string_view inside = Take(text, text.find(']'));
  if (!Consume(text, "]")) return std::nullopt;
  // The children of a custom node that has no keys.
  if (inside.ends_with('>') && Consume(inside, "<flat index ")) inside.remove_suffix(1);
  Step step = {Kind::kDict, std::string(inside)};
  if (ParseNumber(inside, 10, step.index) && step.index >= 0) step.kind = Kind::kList;
  return step;
}

Path ParsePath(std::string_view text) {
  if (text.empty()) return {};
  Path path = {{Kind::kNamedTuple, TakeIdentifier(text)}};
  while (!text.empty()) {
    std::optional<Step> step;
    if (Consume(text, "[")) {
      step = TakeSubscript(text);
    } else if (Consume(text, ".")) {
      step = {Kind::kNamedTuple, TakeIdentifier(text)};
    }
    if (!step) return {};
    path.push_back(*std::move(step));
  }
  return path;
}

std::vector<Path> ParsePaths(const std::vector<std::string>& names) {
  std::vector<Path> paths;
  paths.reserve(names.size());
  for (const std::string& name : names) paths.push_back(ParsePath(name));
  return paths;
}

absl::Status CheckDepth(const std::vector<Path>& paths) {
  for (const Path& path : paths) {
    if (std::ssize(path) > kMaxNesting) {
      return Unsupported("the tree of ", path.front().key, " nests deeper than the limit of ",
                         kMaxNesting);
    }
  }
  return absl::OkStatus();
}

bool AreDistinct(const std::vector<std::string>& keys) {
  return std::set<std::string_view>(keys.begin(), keys.end()).size() == keys.size();
}

// A list with None in the gaps, so that each item keeps its index.
std::optional<Tree> AsList(const std::vector<Step>& steps, std::vector<Tree>& children) {
  int64_t last = -1;
  for (const Step& step : steps) {
    if (step.kind != Kind::kList || step.index <= last) return std::nullopt;
    last = step.index;
  }
  if (last - std::ssize(steps) >= kMostMissingItems) return std::nullopt;
  Tree list = {.kind = Kind::kList, .children = std::vector<Tree>(last + 1, {Kind::kNone})};
  for (size_t i = 0; i < steps.size(); ++i) list.children[steps[i].index] = std::move(children[i]);
  return list;
}

// The tree of leaves whose paths agree in their first `depth` steps.
std::optional<Tree> BuildTree(std::span<const Path> paths, size_t depth) {
  if (depth > 0 && paths.size() == 1 && paths.front().size() == depth) return Tree();
  if (std::ranges::any_of(paths, [&](const Path& path) { return path.size() <= depth; })) return {};
  Tree tree = {.kind = Kind::kNamedTuple};
  std::vector<Step> steps;
  while (!paths.empty()) {
    const Step& step = steps.emplace_back(paths.front()[depth]);
    size_t count = 1;
    while (count < paths.size() && paths[count][depth] == step) ++count;
    std::optional<Tree> child = BuildTree(paths.first(count), depth + 1);
    if (!child) return std::nullopt;
    if (step.kind != Kind::kNamedTuple) tree.kind = Kind::kDict;
    tree.keys.push_back(step.key);
    tree.children.push_back(*std::move(child));
    paths = paths.subspan(count);
  }
  if (!AreDistinct(tree.keys)) return std::nullopt;
  if (tree.kind == Kind::kNamedTuple) return tree;
  if (std::optional<Tree> list = AsList(steps, tree.children)) return list;
  return tree;
}

// By Python's custom, args[0] and kwargs['k'] are arguments of their own.
void SpreadStarredArgument(Path& path) {
  if (path.size() < 2) return;
  if (path[0].key == "args" && path[1].kind == Kind::kList) {
    path[0].key += "_" + path[1].key;
  } else if (path[0].key == "kwargs" && path[1].kind == Kind::kDict) {
    path[0].key = path[1].key;
  } else {
    return;
  }
  path.erase(path.begin() + 1);
}

// Walks an exact tree beside the paths of its leaves.
class FieldNamer {
 public:
  explicit FieldNamer(const std::vector<std::string>& names) : paths_(ParsePaths(names)) {}

  // Returns the steps that lead to `tree`, if any of its leaves has a name.
  std::span<const Step> Visit(Tree& tree) {
    if (tree.kind == Kind::kLeaf) {
      return next_leaf_ < paths_.size() ? paths_[next_leaf_++] : std::span<const Step>();
    }
    std::span<const Step> own;
    std::vector<std::string> keys;
    bool has_names = false;
    for (Tree& child : tree.children) {
      const std::span<const Step> steps = Visit(child);
      const bool is_named = steps.size() > 1 && steps.back().kind != Kind::kList;
      keys.push_back(is_named ? steps.back().key : std::to_string(keys.size()));
      has_names |= is_named;
      if (steps.size() > 1) own = steps.first(steps.size() - 1);
    }
    if (tree.kind != Kind::kTuple || tree.type_name.empty()) return own;
    if (has_names && AreDistinct(keys)) {
      tree.kind = Kind::kNamedTuple;
      tree.keys = std::move(keys);
    } else {
      tree.type_name.clear();
    }
    return own;
  }

 private:
  std::vector<Path> paths_;
  size_t next_leaf_ = 0;
};

}  // namespace

absl::StatusOr<Tree> ArgumentsFromNames(const std::vector<std::string>& names) {
  std::vector<Path> paths = ParsePaths(names);
  GRAFT_RETURN_IF_ERROR(CheckDepth(paths));
  std::vector<std::string> numbered;
  for (Path& path : paths) {
    numbered.push_back(absl::StrCat("arg", numbered.size()));
    if (path.empty() || path.front().key.empty()) path = {{Kind::kNamedTuple, numbered.back()}};
    SpreadStarredArgument(path);
  }
  std::optional<Tree> tree = BuildTree(paths, 0);
  return tree ? *std::move(tree) : FlatTree(std::move(numbered));
}

absl::StatusOr<Tree> ResultFromNames(const std::vector<std::string>& names) {
  const std::vector<Path> paths = ParsePaths(names);
  GRAFT_RETURN_IF_ERROR(CheckDepth(paths));
  if (std::optional<Tree> tree = BuildTree(paths, 0); tree && !names.empty()) {
    if (tree->keys.size() > 1) return *std::move(tree);
    return std::move(tree->children.front());
  }
  if (names.size() == 1) return Tree();
  return Tree{.kind = Kind::kTuple, .children = std::vector<Tree>(names.size())};
}

absl::StatusOr<Tree> NameArguments(Tree call, const std::vector<std::string>& names) {
  if (call.children.size() != 2 || call.children[0].kind != Kind::kTuple ||
      call.children[1].kind != Kind::kDict) {
    return Invalid("the arguments are not a tuple and a dict of keywords");
  }
  Tree& keywords = call.children[1];
  std::set<std::string> taken(keywords.keys.begin(), keywords.keys.end());
  Tree arguments = {.kind = Kind::kNamedTuple, .children = std::move(call.children[0].children)};
  FieldNamer namer(names);
  for (Tree& argument : arguments.children) {
    std::string name;
    for (const Step& step : namer.Visit(argument)) name += (name.empty() ? "" : "_") + step.key;
    if (name.empty() || taken.contains(name)) name = absl::StrCat("arg", arguments.keys.size());
    while (!taken.insert(name).second) name += "_";
    arguments.keys.push_back(std::move(name));
  }
  namer.Visit(keywords);
  arguments.keys.insert(arguments.keys.end(), keywords.keys.begin(), keywords.keys.end());
  std::ranges::move(keywords.children, std::back_inserter(arguments.children));
  return arguments;
}

Tree NameResult(Tree result, const std::vector<std::string>& names) {
  FieldNamer(names).Visit(result);
  return result;
}

}  // namespace graft::stablehlo
