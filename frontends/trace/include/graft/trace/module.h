// Traced functions as a module, to be saved or compiled ahead of time.
#pragma once

#include <filesystem>
#include <initializer_list>
#include <memory>
#include <string>
#include <tuple>
#include <vector>

#include "graft/trace/control.h"

namespace graft::trace {

// A tensor that has a type but no value, as an example for Module::Add. Sizes may be named.
Tensor Placeholder(const Shape& shape, DType dtype = kF32, Location where = Location::current());

// These are the options of `graft compile`. Empty strings ask for its defaults.
struct CompileOptions {
  std::string name = {};
  std::string target = {};
  std::string precision = {};
  bool external_weights = false;
  bool link_statically = false;
  // Any further flags, one word to an item.
  std::vector<std::string> flags = {};
};

class Module {
 public:
  // The names of a function's arguments.
  struct Names {
    Names(std::initializer_list<std::string> list = {}, Location caller = Location::current())
        : names(list), where(caller) {}
    std::vector<std::string> names;
    Location where;
  };

  // Records f(arguments...), where each argument is a tree with the structure, types and shapes
  // of its example. Any other tensor that f uses becomes a constant of the module.
  template <typename F, typename... Examples>
  Module& Add(const std::string& name, F f, const Names& arguments, const Examples&... examples) {
    const std::tuple<Examples...> like(examples...);
    Structure result;
    const auto flat = [&](const detail::Tensors& leaves) {
      auto values = trace::Unflatten(like, leaves);
      const auto tree = std::apply(f, values);
      result = StructureOf(tree);
      return trace::Flatten(tree);
    };
    AddFlat(name, arguments, StructureOf(like), trace::Flatten(like), flat, result);
    return *this;
  }

  // The module as `.graft` text.
  std::string ToString() const;
  // On failure, these two change no file.
  void Save(const std::filesystem::path& path) const;
  // Writes x.o, x.a or x.so with x.h, or else an executable.
  void Compile(const std::filesystem::path& output, const CompileOptions& options = {}) const;

 private:
  struct Function;
  // Calling `function` fills `result`.
  void AddFlat(const std::string& name, const Names& names, const Structure& arguments,
               const detail::Tensors& examples, const detail::FlatFunction& function,
               const Structure& result);

  std::vector<std::shared_ptr<const Function>> functions_;
};

}  // namespace graft::trace
