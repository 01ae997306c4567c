#include "compiler/emit/entry_points.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <map>
#include <span>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "runtime/src/adapter.h"

namespace graft {
namespace {

// The IR below spells out these structs, as types that suit any target, and these numbers.
static_assert(sizeof(graft_node) == 40 && sizeof(graft_leaf) == 40 && sizeof(graft_tree) == 40);
static_assert(sizeof(graft_function) == 56 && sizeof(graft_model) == 64);
static_assert(sizeof(graft_state_layout) == 64 && sizeof(graft_adapter) == 72);
static_assert(offsetof(graft_context, weights) == 24 && offsetof(graft_context, error) == 40);
static_assert(offsetof(graft_weights_header, id) == 24 && GRAFT_WEIGHTS_OFFSET == 4096);
static_assert(GRAFT_BAD_ARGUMENT == 1 && GRAFT_RESULT_TOO_SMALL == 4 && GRAFT_BAD_WEIGHTS == 6);

constexpr int64_t kExtentBytes = sizeof(int64_t);

// Our own names hold a dot, so they cannot meet a name made from the model's.
constexpr char kHelpers[] = R"(
%record = type { ptr, ptr, ptr, i32, i32, i32, i32 }
%function = type { ptr, ptr, ptr, ptr, ptr, ptr, i32 }
%context_start = type { ptr, ptr, ptr, ptr, i64, ptr }
%model = type { i32, i32, ptr, ptr, ptr, i64, i64, i64, ptr }
attributes #0 = { nounwind optsize uwtable }

; Copies bytes by a table of (to, from, count). Returns %to, or null if either is null.
define internal ptr @graft.copy(ptr %to, ptr %from, ptr %table, i64 %rows) #0 {
entry:
  %no_to = icmp eq ptr %to, null
  %no_from = icmp eq ptr %from, null
  %missing = or i1 %no_to, %no_from
  br i1 %missing, label %refuse, label %test
test:
  %row = phi i64 [ 0, %entry ], [ %next, %copy ]
  %more = icmp ult i64 %row, %rows
  br i1 %more, label %copy, label %done
copy:
  %to_cell = getelementptr [3 x i64], ptr %table, i64 %row, i64 0
  %from_cell = getelementptr [3 x i64], ptr %table, i64 %row, i64 1
  %count_cell = getelementptr [3 x i64], ptr %table, i64 %row, i64 2
  %to_byte = load i64, ptr %to_cell
  %from_byte = load i64, ptr %from_cell
  %bytes = load i64, ptr %count_cell
  %target = getelementptr i8, ptr %to, i64 %to_byte
  %source = getelementptr i8, ptr %from, i64 %from_byte
  call void @llvm.memcpy.p0.p0.i64(ptr %target, ptr %source, i64 %bytes, i1 false)
  %next = add i64 %row, 1
  br label %test
done:
  ret ptr %to
refuse:
  ret ptr null
}

; Returns %earlier if it is set, or else the message of the first null buffer that has one.
define internal ptr @graft.find_null(ptr %earlier, ptr %buffers, ptr %messages, i64 %count) #0 {
entry:
  %failed = icmp ne ptr %earlier, null
  br i1 %failed, label %done, label %test
test:
  %i = phi i64 [ 0, %entry ], [ %next, %look ], [ %next, %explain ]
  %more = icmp ult i64 %i, %count
  br i1 %more, label %look, label %done
look:
  %next = add i64 %i, 1
  %buffer_cell = getelementptr ptr, ptr %buffers, i64 %i
  %buffer = load ptr, ptr %buffer_cell
  %is_null = icmp eq ptr %buffer, null
  br i1 %is_null, label %explain, label %test
explain:
  %message_cell = getelementptr ptr, ptr %messages, i64 %i
  %message = load ptr, ptr %message_cell
  %may_be_null = icmp eq ptr %message, null
  br i1 %may_be_null, label %test, label %found
found:
  ret ptr %message
done:
  ret ptr %earlier
}

define internal i1 @graft.all_positive(ptr %dims, i64 %count) #0 {
entry:
  br label %test
test:
  %i = phi i64 [ 0, %entry ], [ %next, %look ]
  %all = icmp eq i64 %i, %count
  br i1 %all, label %done, label %look
look:
  %next = add i64 %i, 1
  %cell = getelementptr i64, ptr %dims, i64 %i
  %dim = load i64, ptr %cell
  %positive = icmp sgt i64 %dim, 0
  br i1 %positive, label %test, label %done
done:
  ret i1 %all
}
)";

// The address comes from memory, since large weights are out of a relative reference's reach.
constexpr char kEmbeddedWeights[] = R"(
@graft.weights = {definition}, align 64
@graft.weights_address = private constant ptr @graft.weights
define internal ptr @graft.find_weights(ptr %context) #0 {
  %weights = load volatile ptr, ptr @graft.weights_address
  ret ptr %weights
}
)";

// Checking the file's identity in every call catches a context set up for another model.
constexpr char kExternalWeights[] = R"(
define internal ptr @graft.find_weights(ptr %context) #0 {
  %field = getelementptr %context_start, ptr %context, i32 0, i32 3
  %file = load ptr, ptr %field
  %unset = icmp eq ptr %file, null
  br i1 %unset, label %refuse, label %compare
compare:
  %id_field = getelementptr i8, ptr %file, i64 24
  %id = load i64, ptr %id_field, align 1
  %is_ours = icmp eq i64 %id, {id}
  %address = ptrtoint ptr %file to i64
  %low_bits = and i64 %address, 63
  %aligned = icmp eq i64 %low_bits, 0
  %usable = and i1 %is_ours, %aligned
  br i1 %usable, label %accept, label %refuse
accept:
  %weights = getelementptr i8, ptr %file, i64 4096
  ret ptr %weights
refuse:
  ret ptr null
}
)";

constexpr char kCompiledEntries[] = R"(
declare hidden i32 @{compiled_call}(ptr, ptr, ptr, ptr, ptr, ptr, ptr)
declare hidden i32 @{compiled_sizes}(ptr, ptr, ptr, ptr)
)";

constexpr char kState[] = R"(
declare hidden i32 @graft_variables_reset(ptr, ptr)
declare hidden i32 @graft_variables_read(ptr, ptr, i32, ptr)
declare hidden i32 @graft_variables_write(ptr, ptr, i32, ptr)
@graft.state = private constant { ptr, ptr, ptr, ptr, i64, i64, ptr, ptr } {
  ptr {variables}, ptr @graft_variables_reset, ptr @graft_variables_read,
  ptr @graft_variables_write, i64 {size}, i64 {id}, ptr {parts}, ptr @graft.find_weights }, align 8
)";

constexpr char kAdapterRuntime[] = R"(
declare hidden i32 @graft_adapter_call(ptr, ptr, ptr, ptr, ptr, ptr, ptr, ptr)
declare hidden i32 @graft_adapter_sizes(ptr, ptr, ptr, ptr, ptr)
)";

// These two stand in for the compiled code's entries.
constexpr char kAdaptedEntries[] = R"(
@{name}.adapter = private constant { ptr, ptr, ptr, ptr, ptr, ptr, ptr, i32, i32, i32 } {
  ptr @{name}.descriptor, ptr @{compiled_call}, ptr @{compiled_sizes}, ptr {constants},
  ptr {layout}, ptr {reads}, ptr {assigns}, i32 {read_count}, i32 {assign_count}, i32 {in_place} }

define internal i32 @{name}.adapted_call(ptr %context, ptr %weights, ptr %dims, ptr %arguments,
                                         ptr %results, ptr %capacities, ptr %extents) #0 {
  %status = call i32 @graft_adapter_call(ptr @{name}.adapter, ptr %context, ptr %weights,
      ptr %dims, ptr %arguments, ptr %results, ptr %capacities, ptr %extents)
  ret i32 %status
}

define internal i32 @{name}.adapted_sizes(ptr %dims, ptr %size, ptr %extents, ptr %error) #0 {
  %status = call i32 @graft_adapter_sizes(ptr @{name}.adapter, ptr %dims, ptr %size, ptr %extents,
                                          ptr %error)
  ret i32 %status
}
)";

// With a dimension of zero a leaf may be empty, and so null: then no leaf is checked.
constexpr char kFlatEntries[] = R"(
define internal i32 @{name}.call(ptr %self, ptr %context, ptr %dims, ptr %arguments, ptr %results,
                                 ptr %capacities, ptr %extents) #0 {
entry:
  %no_context = icmp eq ptr %context, null
  br i1 %no_context, label %refuse, label %check_arrays
check_arrays:
  %error = getelementptr %context_start, ptr %context, i32 0, i32 5
  %null_dims = icmp eq ptr %dims, null
  %null_arguments = icmp eq ptr %arguments, null
  %null_results = icmp eq ptr %results, null
  %no_dims = and i1 %null_dims, {has_dims}
  %no_arguments = and i1 %null_arguments, {has_arguments}
  %no_results = and i1 %null_results, {has_results}
  %no_leaves = or i1 %no_arguments, %no_results
  %no_array = or i1 %no_dims, %no_leaves
  br i1 %no_array, label %explain, label %check_dims
check_dims:
  %all_positive = call i1 @graft.all_positive(ptr %dims, i64 {dim_count})
  br i1 %all_positive, label %check_leaves, label %check_weights
check_leaves:
  %null_argument = call ptr @graft.find_null(ptr null, ptr %arguments, {argument_messages})
  %null_leaf = call ptr @graft.find_null(ptr %null_argument, ptr %results, {result_messages})
  %all_set = icmp eq ptr %null_leaf, null
  br i1 %all_set, label %check_weights, label %explain
check_weights:
  %weights = call ptr @graft.find_weights(ptr %context)
  %no_weights = icmp eq ptr %weights, null
  br i1 %no_weights, label %refuse_weights, label %run
run:
  %status = call i32 @{compiled_call}(ptr %context, ptr %weights, ptr %dims, ptr %arguments,
                                      ptr %results, ptr %capacities, ptr %extents)
  ret i32 %status
refuse_weights:
  store {weights_message}, ptr %error
  ret i32 6
explain:
  %message = phi ptr [ {array_message}, %check_arrays ], [ %null_leaf, %check_leaves ]
  store ptr %message, ptr %error
  br label %refuse
refuse:
  ret i32 1
}

define internal i32 @{name}.sizes(ptr %self, ptr %dims, ptr %size, ptr %extents, ptr %error) #0 {
  %spare_size = alloca i64
  %spare_extents = alloca [{extent_count} x i64]
  %spare_error = alloca ptr
  %null_size = icmp eq ptr %size, null
  %null_extents = icmp eq ptr %extents, null
  %null_error = icmp eq ptr %error, null
  %size_out = select i1 %null_size, ptr %spare_size, ptr %size
  %extents_out = select i1 %null_extents, ptr %spare_extents, ptr %extents
  %error_out = select i1 %null_error, ptr %spare_error, ptr %error
  %null_dims = icmp eq ptr %dims, null
  %no_dims = and i1 %null_dims, {has_dims}
  br i1 %no_dims, label %refuse, label %run
run:
  %status = call i32 @{compiled_sizes}(ptr %dims, ptr %size_out, ptr %extents_out, ptr %error_out)
  ret i32 %status
refuse:
  ret i32 1
}
)";

constexpr char kTypedCall[] = R"(
define i32 @{name}(ptr %context, {dims_parameter}ptr %args, ptr %results) #0 {
{gather}
  %status = call i32 @{name}.call(ptr null, ptr %context, ptr {dims}, ptr {arguments},
                                  ptr {results}, ptr {capacities}, ptr {extents})
{scatter}
  ret i32 %status
}
)";

constexpr char kReturnShapes[] = R"(
  %ok = icmp eq i32 %status, 0
  %too_small = icmp eq i32 %status, 4
  %has_extents = or i1 %ok, %too_small
  %shapes = select i1 %has_extents, ptr %results, ptr null
  call ptr @graft.copy(ptr %shapes, ptr %extents, {table})
)";

constexpr char kTypedSizes[] = R"(
define i32 @{name}_sizes({dims_parameter}ptr %size{shapes_parameter}) #0 {
  %extents = alloca [{extent_count} x i64]
  %status = call i32 @{name}.sizes(ptr null, ptr {dims}, ptr %size, ptr %extents, ptr null)
  %ok = icmp eq i32 %status, 0
  %wanted = select i1 %ok, ptr {shapes}, ptr null
  call ptr @graft.copy(ptr %wanted, ptr %extents, {table})
  ret i32 %status
}
)";

constexpr char kMain[] = R"(
declare i32 @graft_program_main(ptr, i32, ptr)
define i32 @main(i32 %argc, ptr %argv) #0 {
  %status = call i32 @graft_program_main(ptr @{descriptor}, i32 %argc, ptr %argv)
  ret i32 %status
}
)";

std::string Quoted(const std::string& text) {
  std::string quoted = "\"";
  for (unsigned char c : text) {
    if (absl::ascii_isprint(c) && c != '"' && c != '\\') {
      quoted += static_cast<char>(c);
    } else {
      absl::StrAppendFormat(&quoted, "\\%02X", c);
    }
  }
  return quoted + "\"";
}

const char* Bit(bool value) { return value ? "true" : "false"; }

std::string WeightsDefinition(const EntryOptions& options) {
  if (options.weights_section.empty()) return "external hidden constant i8";
  return "private constant [1 x i8] c\"\\00\", section " + Quoted(options.weights_section);
}

using Replacements = std::map<std::string, std::string>;

Replacements CompiledSymbols(const CFunction& function) {
  return {{"{compiled_call}", Quoted(function.compiled.call_symbol)},
          {"{compiled_sizes}", Quoted(function.compiled.sizes_symbol)}};
}

// Runs of bytes to copy, for @graft.copy.
struct CopyTable {
  std::vector<int64_t> cells;

  void Add(int64_t to, int64_t from, int64_t count) {
    if (count == 0) return;
    if (!cells.empty()) {
      int64_t* last = &cells[cells.size() - 3];
      if (last[0] + last[2] == to && last[1] + last[2] == from) {
        last[2] += count;
        return;
      }
    }
    cells.insert(cells.end(), {to, from, count});
  }
  bool IsIdentity() const { return cells.empty() || (cells.size() == 3 && cells[0] == cells[1]); }
};

class EntryWriter {
 public:
  explicit EntryWriter(int pointer_bytes) : pointer_bytes_(pointer_bytes) {}

  std::string Write(const CInterface& interface, const EntryOptions& options) {
    const bool is_external = !interface.weights_file.empty();
    const auto id = [&](int half) { return static_cast<int64_t>(options.weights.id[half]); };
    ir_ = kHelpers;
    ir_ += absl::StrReplaceAll(
        is_external ? kExternalWeights : kEmbeddedWeights,
        {{"{definition}", WeightsDefinition(options)}, {"{id}", absl::StrCat(id(0))}});
    if (interface.state) WriteState(*interface.state);
    if (interface.state || !interface.string_constants.empty()) ir_ += kAdapterRuntime;
    const std::string constants = WriteStringConstants(interface.string_constants);
    std::vector<std::string> functions;
    for (const CFunction& function : interface.functions) {
      ir_ += absl::StrReplaceAll(kCompiledEntries, CompiledSymbols(function));
      if (function.adapter) WriteAdapter(function, constants);
      WriteFlatEntries(function, options.is_executable);
      functions.push_back("ptr " + WriteFunctionDescriptor(function));
      if (options.is_executable) continue;
      WriteTypedCall(function);
      if (function.has_sizes()) WriteTypedSizes(function);
    }

    const std::string descriptor =
        options.is_executable ? "graft.model" : interface.descriptor_name();
    const std::string function_table = Array("ptr", functions);
    const std::string name = String(interface.prefix.c_str());
    const std::string file = String(is_external ? interface.weights_file.c_str() : nullptr);
    absl::StrAppendFormat(&ir_,
                          "@%s = %s constant %%model { i32 %d, i32 %d, ptr %s, ptr %s, ptr %s, i64 "
                          "%d, i64 %d, i64 %d, ptr %s }\n",
                          descriptor, options.is_executable ? "internal" : "",
                          GRAFT_DESCRIPTOR_VERSION, functions.size(), function_table, name, file,
                          options.weights.size, id(0), id(1),
                          interface.state ? "@graft.state" : "null");
    if (options.is_executable) ir_ += absl::StrReplaceAll(kMain, {{"{descriptor}", descriptor}});
    absl::StrAppendFormat(&ir_, "@graft.text = private constant [%d x i8] c%s\n", text_.size(),
                          Quoted(text_));
    return std::move(ir_);
  }

 private:
  // Each of these returns a constant pointer.

  std::string String(const char* text) {
    if (text == nullptr) return "null";
    const auto [place, is_new] = text_offsets_.emplace(text, text_.size());
    if (is_new) text_.append(text).push_back('\0');
    return absl::StrCat("getelementptr (i8, ptr @graft.text, i64 ", place->second, ")");
  }

  std::string NewGlobal() { return absl::StrCat("@graft.data.", global_count_++); }

  std::string Define(const std::string& name, const std::string& constant) {
    absl::StrAppend(&ir_, name, " = private constant ", constant, ", align 8\n");
    return name;
  }

  static std::string ArrayConstant(const std::string& type, const std::vector<std::string>& items) {
    return absl::StrCat("[", items.size(), " x ", type, "] [", absl::StrJoin(items, ", "), "]");
  }

  std::string Array(const std::string& type, const std::vector<std::string>& items) {
    return items.empty() ? "null" : Define(NewGlobal(), ArrayConstant(type, items));
  }

  std::string Integers(const std::vector<int64_t>& values) {
    std::string& name = integer_arrays_[values];
    if (name.empty()) {
      std::vector<std::string> items;
      for (int64_t value : values) items.push_back(absl::StrCat("i64 ", value));
      name = Array("i64", items);
    }
    return name;
  }

  // Nodes, leaves and trees all have three pointers and four numbers.
  static std::string Record(const std::array<std::string, 3>& pointers,
                            const std::array<int32_t, 4>& numbers) {
    return absl::StrCat("%record { ptr ", absl::StrJoin(pointers, ", ptr "), ", i32 ",
                        absl::StrJoin(numbers, ", i32 "), " }");
  }

  std::string WriteTree(const graft_tree& tree) {
    const std::string node_array = NewGlobal();
    std::vector<std::string> nodes, leaves;
    for (const graft_node& node : std::span(tree.nodes, tree.node_count)) {
      const std::string children = node.children == nullptr
                                       ? "null"
                                       : absl::StrCat("getelementptr (%record, ptr ", node_array,
                                                      ", i64 ", node.children - tree.nodes, ")");
      nodes.push_back(Record(
          {String(node.key), String(node.type_name), children},
          {static_cast<int32_t>(node.kind), node.child_count, node.first_leaf, node.by_key}));
    }
    for (const graft_leaf& leaf : std::span(tree.leaves, tree.leaf_count)) {
      leaves.push_back(Record(
          {String(leaf.path), String(leaf.type), Integers({leaf.shape, leaf.shape + leaf.rank})},
          {static_cast<int32_t>(leaf.dtype), leaf.rank, leaf.donor, leaf.by_path}));
    }
    const std::string record =
        Record({String(tree.name), Define(node_array, ArrayConstant("%record", nodes)),
                Array("%record", leaves)},
               {tree.node_count, tree.leaf_count, tree.extent_count, tree.keys_are_paths});
    return Define(NewGlobal(), record);
  }

  std::string WriteFunctionDescriptor(const CFunction& function) {
    const graft_function& source = function.descriptor->function();
    std::vector<std::string> dim_names;
    for (const char* name : std::span(source.dim_names, source.dim_count)) {
      dim_names.push_back("ptr " + String(name));
    }
    const std::vector<std::string> pointers = {
        String(source.name),     WriteTree(*source.arguments),  WriteTree(*source.result),
        Array("ptr", dim_names), "@" + function.name + ".call", "@" + function.name + ".sizes"};
    return Define("@" + function.name + ".descriptor",
                  absl::StrCat("%function { ptr ", absl::StrJoin(pointers, ", ptr "), ", i32 ",
                               source.dim_count, " }"));
  }

  std::string WriteStringConstants(const std::vector<std::string_view>& strings) {
    if (strings.empty()) return "null";
    std::string text;
    std::vector<int64_t> starts = {0};
    for (std::string_view string : strings) starts.push_back(std::ssize(text += string));
    const std::string bytes =
        Define(NewGlobal(), absl::StrCat("[", text.size(), " x i8] c", Quoted(text)));
    return Define(NewGlobal(), absl::StrCat("{ ptr, ptr, i32 } { ptr ", bytes, ", ptr ",
                                            Integers(starts), ", i32 ", strings.size(), " }"));
  }

  void WriteState(const CState& state) {
    std::vector<int64_t> parts;
    for (const graft_state_part& part : state.parts) {
      for (uint64_t field : {part.offset, part.size, part.initial_offset, part.initial_size}) {
        parts.push_back(static_cast<int64_t>(field));
      }
    }
    const std::string code =
        absl::StrReplaceAll(kState, {{"{variables}", WriteTree(state.descriptor->arguments())},
                                     {"{size}", absl::StrCat(state.size)},
                                     {"{id}", absl::StrCat(static_cast<int64_t>(state.id))},
                                     {"{parts}", Integers(parts)}});
    ir_ += code;
  }

  void WriteAdapter(const CFunction& function, const std::string& constants) {
    const CAdapter& adapter = *function.adapter;
    Replacements fields = CompiledSymbols(function);
    fields.insert({{"{name}", function.name},
                   {"{constants}", adapter.has_strings ? constants : "null"},
                   {"{layout}", adapter.has_variables() ? "@graft.state" : "null"},
                   {"{reads}", Integers(adapter.reads)},
                   {"{assigns}", Integers(adapter.assigns)},
                   {"{read_count}", absl::StrCat(adapter.reads.size())},
                   {"{assign_count}", absl::StrCat(adapter.assigns.size())},
                   {"{in_place}", adapter.in_place ? "1" : "0"}});
    ir_ += absl::StrReplaceAll(kAdaptedEntries, fields);
  }

  // The last operands of @graft.find_null. A leaf that can be empty has no message.
  // An executable allocates every buffer itself, and needs none.
  std::string NullMessages(const graft_tree& tree, bool is_executable) {
    std::vector<std::string> messages;
    for (const graft_leaf& leaf : std::span(tree.leaves, is_executable ? 0 : tree.leaf_count)) {
      const bool has_elements = std::all_of(leaf.shape, leaf.shape + leaf.rank, [](int64_t extent) {
        return extent > 0 || GRAFT_IS_DIM(extent);
      });
      const std::string message = absl::StrCat(leaf.path, ": null pointer");
      messages.push_back("ptr " + String(has_elements ? message.c_str() : nullptr));
    }
    return absl::StrCat("ptr ", Array("ptr", messages), ", i64 ", messages.size());
  }

  // The last operands of @graft.copy.
  std::string Operands(const CopyTable& table) {
    return absl::StrCat("ptr ", Integers(table.cells), ", i64 ", table.cells.size() / 3);
  }

  void WriteFlatEntries(const CFunction& function, bool is_executable) {
    const graft_function& source = function.descriptor->function();
    const std::string code = absl::StrReplaceAll(
        kFlatEntries,
        {{"{name}", function.name},
         {"{compiled_call}", function.adapter ? function.name + ".adapted_call"
                                              : Quoted(function.compiled.call_symbol)},
         {"{compiled_sizes}", function.adapter ? function.name + ".adapted_sizes"
                                               : Quoted(function.compiled.sizes_symbol)},
         {"{has_dims}", Bit(function.has_dims)},
         {"{has_arguments}", Bit(source.arguments->leaf_count > 0)},
         {"{has_results}", Bit(source.result->leaf_count > 0)},
         {"{dim_count}", absl::StrCat(source.dim_count)},
         {"{extent_count}", absl::StrCat(source.result->extent_count)},
         {"{argument_messages}", NullMessages(*source.arguments, is_executable)},
         {"{result_messages}", NullMessages(*source.result, is_executable)},
         {"{array_message}", String("the dimensions, the arguments or the results are null")},
         {"{weights_message}", "ptr " + String("the context does not hold this model's weights")}});
    ir_ += code;
  }

  // Adds code that gathers pointers or sizes from a struct into a new array, and returns the array.
  std::string Gather(const std::string& array, const std::string& from, int count,
                     const CopyTable& table, std::string& code) {
    absl::StrAppendFormat(&code,
                          "  %1$s.space = alloca [%2$d x ptr]\n"
                          "  %1$s = call ptr @graft.copy(ptr %1$s.space, ptr %3$s, %4$s)\n",
                          array, count, from, Operands(table));
    return array;
  }

  // A struct of nothing but pointers already is the flat array.
  std::string GatherPointers(const std::string& from, const std::vector<int64_t>& offsets,
                             std::string& code) {
    CopyTable table;
    for (int64_t i = 0; i < std::ssize(offsets); ++i) {
      table.Add(i * pointer_bytes_, offsets[i], pointer_bytes_);
    }
    return table.IsIdentity() ? from : Gather(from + ".flat", from, offsets.size(), table, code);
  }

  void WriteTypedCall(const CFunction& function) {
    const graft_tree& result = function.descriptor->result();
    const std::vector<int64_t> offsets = LeafOffsets(result, Mirror::kResults, pointer_bytes_);
    std::string gather, scatter, capacities = "null", extents = "null";
    const std::string arguments = GatherPointers(
        "%args", LeafOffsets(function.descriptor->arguments(), Mirror::kArguments, pointer_bytes_),
        gather);
    const std::string results = GatherPointers("%results", offsets, gather);
    if (function.has_data_dependent_results) {
      CopyTable capacity_table, shape_table;
      for (int i = 0, extent = 0; i < result.leaf_count; extent += result.leaves[i++].rank) {
        if (!DependsOnData(result.leaves[i])) continue;
        capacity_table.Add(int64_t{i} * pointer_bytes_, offsets[i] + pointer_bytes_,
                           pointer_bytes_);
        shape_table.Add(offsets[i] + 2 * pointer_bytes_, extent * kExtentBytes,
                        result.leaves[i].rank * kExtentBytes);
      }
      capacities = Gather("%capacities", "%results", result.leaf_count, capacity_table, gather);
      extents = "%extents";
      absl::StrAppend(&gather, "  %extents = alloca [", result.extent_count, " x i64]\n");
      scatter = absl::StrReplaceAll(kReturnShapes, {{"{table}", Operands(shape_table)}});
    }
    ir_ += absl::StrReplaceAll(kTypedCall,
                               {{"{name}", function.name},
                                {"{dims_parameter}", function.has_dims ? "ptr %dims, " : ""},
                                {"{dims}", function.has_dims ? "%dims" : "null"},
                                {"{gather}", gather},
                                {"{arguments}", arguments},
                                {"{results}", results},
                                {"{capacities}", capacities},
                                {"{extents}", extents},
                                {"{scatter}", scatter}});
  }

  void WriteTypedSizes(const CFunction& function) {
    const graft_tree& result = function.descriptor->result();
    const std::vector<int64_t> offsets = LeafOffsets(result, Mirror::kShapes, pointer_bytes_);
    CopyTable table;
    for (int i = 0, extent = 0; i < result.leaf_count; extent += result.leaves[i++].rank) {
      table.Add(offsets[i], extent * kExtentBytes, result.leaves[i].rank * kExtentBytes);
    }
    const std::string operands = Operands(table);
    ir_ += absl::StrReplaceAll(kTypedSizes,
                               {{"{name}", function.name},
                                {"{dims_parameter}", function.has_dims ? "ptr %dims, " : ""},
                                {"{dims}", function.has_dims ? "%dims" : "null"},
                                {"{shapes_parameter}", function.has_shapes ? ", ptr %shapes" : ""},
                                {"{shapes}", function.has_shapes ? "%shapes" : "null"},
                                {"{extent_count}", absl::StrCat(result.extent_count)},
                                {"{table}", operands}});
  }

  const int pointer_bytes_;
  std::string ir_;
  int global_count_ = 0;
  // All strings, one after another.
  std::string text_;
  std::map<std::string, size_t> text_offsets_;
  std::map<std::vector<int64_t>, std::string> integer_arrays_;
};

}  // namespace

std::string GenerateEntryPoints(const CInterface& interface, const EntryOptions& options) {
  return EntryWriter(options.pointer_bytes).Write(interface, options);
}

}  // namespace graft
