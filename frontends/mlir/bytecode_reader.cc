// Sections, tables and ops. Attributes and types are in bytecode_attributes.cc.
#include "frontends/mlir/bytecode_reader.h"

#include <array>
#include <bit>
#include <utility>

#include "compiler/ir/limits.h"
#include "compiler/support/status_macros.h"

namespace graft::mlir {
namespace {

constexpr std::string_view kMagic = "ML\xEFR";

// The version of the format that brought each feature.
enum Version : uint8_t {
  kDialectVersions = 1,
  kRegionSections = 2,
  kUseListOrders = 3,
  kOptionalArgumentLocations = 4,
  kNativeProperties = 5,
  kNewestVersion = 6,
};

enum SectionId : uint8_t {
  kStringSection = 0,
  kDialectSection = 1,
  kEntrySection = 2,
  kEntrySizeSection = 3,
  kOperationSection = 4,
  kPropertySection = 8,
  kSectionCount = 9,
};

enum OperationPart : uint8_t {
  kHasAttributes = 0x01,
  kHasResults = 0x02,
  kHasOperands = 0x04,
  kHasSuccessors = 0x08,
  kHasRegions = 0x10,
  kHasUseListOrders = 0x20,
  kHasProperties = 0x40,
};

struct Section {
  int id;
  std::string_view bytes;
};

// A number whose lowest bit is a flag, from some version on.
struct Flagged {
  uint64_t number;
  bool flag;
};

Flagged ReadFlagged(BytecodeCursor& cursor, bool has_flag = true) {
  const uint64_t bits = cursor.Varint();
  return has_flag ? Flagged{bits >> 1, (bits & 1) != 0} : Flagged{bits, false};
}

class BytecodeReader {
 public:
  BytecodeReader(std::string_view file, const BytecodeDialect& dialect)
      : file_(file), tables_{dialect} {}

  absl::StatusOr<Document> Read() {
    BytecodeCursor cursor = Open(file_);
    if (cursor.Bytes(kMagic.size()) != kMagic) return Invalid("this is not MLIR bytecode");
    version_ = cursor.Varint();
    if (version_ > kNewestVersion) {
      return Unsupported("MLIR bytecode version ", version_, " is newer than this Graft reads");
    }
    while (cursor.Byte() != 0) continue;  // The producer's name.
    std::array<std::string_view, kSectionCount> sections;
    while (!cursor.AtEnd()) {
      const Section section = ReadSection(cursor);
      if (cursor.CheckIndex(section.id, kSectionCount, "section")) {
        sections[section.id] = section.bytes;
      }
    }
    ReadStrings(Open(sections[kStringSection]));
    ReadDialects(Open(sections[kDialectSection]));
    ReadEntries(Open(sections[kEntrySizeSection]), Open(sections[kEntrySection]));
    ReadPropertyTable(Open(sections[kPropertySection]));
    BytecodeCursor operations = Open(sections[kOperationSection]);
    tables_.document.top_level() = ReadBlock(operations, 0);
    GRAFT_RETURN_IF_ERROR(tables_.status);
    return std::move(tables_.document);
  }

 private:
  static constexpr ValueId kUndefined = -1;

  // Operands index `values`, which starts afresh in an isolated region. Each region
  // reserves places for all of its values on entry, and fills them in order.
  struct Scope {
    std::vector<ValueId> values;
    size_t next = 0;
  };

  BytecodeCursor Open(std::string_view bytes) { return {tables_, bytes}; }

  Section ReadSection(BytecodeCursor& cursor) {
    constexpr int kIsAligned = 0x80;
    const int id = cursor.Byte();
    const uint64_t size = cursor.Varint();
    if ((id & kIsAligned) != 0) {
      const uint64_t alignment = cursor.Varint();
      if (!std::has_single_bit(alignment)) cursor.Fail("an alignment is not a power of two");
      cursor.Bytes((file_.data() - cursor.address()) & (alignment - 1));
    }
    return {id & ~kIsAligned, cursor.Bytes(size)};
  }

  void ReadStrings(BytecodeCursor cursor) {
    std::vector<uint64_t> sizes(cursor.Count());
    for (auto size = sizes.rbegin(); size != sizes.rend(); ++size) *size = cursor.Varint();
    for (uint64_t size : sizes) {
      // Each ends with a zero byte.
      tables_.strings.push_back(cursor.Bytes(size).substr(0, size - 1));
    }
  }

  std::string_view ReadDialectName(BytecodeCursor& cursor) {
    const uint64_t index = cursor.Varint();
    return cursor.CheckIndex(index, dialects_.size(), "dialect") ? dialects_[index] : "";
  }

  void ReadDialects(BytecodeCursor cursor) {
    for (uint64_t left = cursor.Count(); left > 0; --left) {
      const auto [name, has_version] = ReadFlagged(cursor, version_ >= kDialectVersions);
      dialects_.push_back(cursor.StringAt(name));
      if (has_version) ReadSection(cursor);
    }
    if (version_ >= kOptionalArgumentLocations) cursor.Varint();  // The count of op names.
    while (!cursor.AtEnd()) {
      const std::string prefix = std::string(ReadDialectName(cursor)) + ".";
      for (uint64_t left = cursor.Count(); left > 0; --left) {
        const uint64_t name = ReadFlagged(cursor, version_ >= kNativeProperties).number;
        operation_names_.push_back(prefix + std::string(cursor.StringAt(name)));
      }
    }
  }

  void ReadEntries(BytecodeCursor sizes, BytecodeCursor data) {
    const uint64_t attribute_count = sizes.Count();
    sizes.Count();  // Of types, which are the rest.
    while (!sizes.AtEnd()) {
      const std::string_view dialect = ReadDialectName(sizes);
      for (uint64_t left = sizes.Count(); left > 0; --left) {
        const auto [size, is_encoded] = ReadFlagged(sizes);
        if (tables_.attributes.size() < attribute_count) {
          tables_.attributes.push_back({dialect, data.Bytes(size), !is_encoded});
        } else {
          tables_.types.push_back({dialect, data.Bytes(size), !is_encoded});
        }
      }
    }
  }

  void ReadPropertyTable(BytecodeCursor cursor) {
    if (cursor.AtEnd()) return;
    properties_.resize(cursor.Count());
    for (std::string_view& properties : properties_) properties = cursor.Bytes(cursor.Varint());
  }

  void ReadProperties(BytecodeCursor& cursor, Operation& op) {
    const uint64_t index = cursor.Varint();
    if (!cursor.CheckIndex(index, properties_.size(), "property list")) return;
    BytecodeCursor properties = Open(properties_[index]);
    op.lacks_properties = !tables_.dialect.ReadProperties(properties, op);
  }

  static void SkipUseListOrders(BytecodeCursor& cursor, size_t value_count) {
    for (uint64_t left = value_count > 1 ? cursor.Count() : 1; left > 0; --left) {
      if (value_count > 1) cursor.Varint();
      for (uint64_t uses = ReadFlagged(cursor).number; uses > 0 && cursor.ok(); --uses) {
        cursor.Varint();
      }
    }
  }

  ValueId Define(BytecodeCursor& cursor, const Type* type) {
    const ValueId value = tables_.document.AddValue(type);
    if (cursor.CheckIndex(scope_.next, scope_.values.size(), "value")) {
      scope_.values[scope_.next++] = value;
    }
    return value;
  }

  ValueId ReadOperand(BytecodeCursor& cursor) {
    const uint64_t index = cursor.Varint();
    if (!cursor.CheckIndex(index, scope_.values.size(), "value")) return 0;
    if (scope_.values[index] == kUndefined) cursor.Fail("a value is used before its definition");
    return scope_.values[index];
  }

  const Operation* ReadOperation(BytecodeCursor& cursor, int depth) {
    Operation* op = tables_.document.Add(Operation());
    const uint64_t name = cursor.Varint();
    if (!cursor.CheckIndex(name, operation_names_.size(), "op name")) return op;
    op->name = operation_names_[name];
    const uint8_t parts = cursor.Byte();
    op->location = cursor.ReadAttribute();
    if (parts & kHasAttributes) op->attributes = cursor.ReadAttribute()->entries;
    if (parts & kHasProperties) ReadProperties(cursor, *op);
    op->name = tables_.dialect.OperationName(op->name);

    std::vector<const Type*> types(parts & kHasResults ? cursor.Count() : 0);
    for (const Type*& type : types) type = cursor.ReadType();
    op->operands.resize(parts & kHasOperands ? cursor.Count() : 0);
    for (ValueId& operand : op->operands) operand = ReadOperand(cursor);
    if (parts & kHasSuccessors) cursor.Fail("an op branches to other blocks");
    if (parts & kHasUseListOrders) SkipUseListOrders(cursor, types.size());
    if (parts & kHasRegions) ReadRegions(cursor, *op, depth + 1);
    for (const Type* type : types) op->results.push_back(Define(cursor, type));
    return op;
  }

  void ReadRegions(BytecodeCursor& cursor, Operation& op, int depth) {
    if (depth > kMaxNesting) {
      cursor.Fail(absl::StrCat("regions nest deeper than the limit of ", kMaxNesting));
    }
    const auto [count, is_isolated] = ReadFlagged(cursor);
    const bool has_section = is_isolated && version_ >= kRegionSections;
    BytecodeCursor section = Open(has_section ? ReadSection(cursor).bytes : "");
    Scope outer;
    if (is_isolated) std::swap(outer, scope_);
    for (uint64_t left = count; left > 0 && cursor.ok(); --left) {
      op.regions.push_back(ReadRegion(has_section ? section : cursor, depth));
    }
    if (is_isolated) std::swap(outer, scope_);
  }

  Region ReadRegion(BytecodeCursor& cursor, int depth) {
    const uint64_t blocks = cursor.Varint();
    if (blocks == 0) return {};
    if (blocks > 1) cursor.Fail("a region has several blocks");
    const size_t outer_size = scope_.values.size();
    const size_t outer_next = std::exchange(scope_.next, outer_size);
    scope_.values.resize(outer_size + cursor.Count(), kUndefined);
    Region region = ReadBlock(cursor, depth);
    if (scope_.next != scope_.values.size()) cursor.Fail("a region lacks some of its values");
    scope_.values.resize(outer_size);
    scope_.next = outer_next;
    return region;
  }

  Region ReadBlock(BytecodeCursor& cursor, int depth) {
    Region region;
    const auto [count, has_arguments] = ReadFlagged(cursor);
    if (has_arguments) {
      const bool locations_are_optional = version_ >= kOptionalArgumentLocations;
      for (uint64_t left = cursor.Count(); left > 0; --left) {
        const auto [type, has_location] = ReadFlagged(cursor, locations_are_optional);
        Argument& argument = region.arguments.emplace_back();
        argument.value = Define(cursor, cursor.TypeAt(type));
        if (has_location || !locations_are_optional) argument.location = cursor.ReadAttribute();
      }
      if (version_ >= kUseListOrders && cursor.Byte() != 0) {
        SkipUseListOrders(cursor, region.arguments.size());
      }
    }
    for (uint64_t left = count; left > 0 && cursor.ok(); --left) {
      region.operations.push_back(ReadOperation(cursor, depth));
    }
    return region;
  }

  std::string_view file_;
  BytecodeTables tables_;
  uint64_t version_ = 0;
  std::vector<std::string_view> dialects_;
  std::vector<std::string> operation_names_;
  std::vector<std::string_view> properties_;
  Scope scope_;
};

}  // namespace

bool IsBytecode(std::string_view bytes) { return bytes.starts_with(kMagic); }

absl::StatusOr<Document> ReadBytecode(std::string_view bytes, const BytecodeDialect& dialect) {
  return BytecodeReader(bytes, dialect).Read();
}

}  // namespace graft::mlir
