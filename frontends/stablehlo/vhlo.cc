#include "frontends/stablehlo/vhlo.h"

#include <map>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"
#include "frontends/mlir/bytecode_reader.h"

namespace graft::stablehlo {
namespace {

using mlir::Attribute;
using mlir::BytecodeCursor;
using mlir::Type;

constexpr std::string_view kPrefix = "vhlo.";

enum AttributeCode : uint8_t {
  kArray = 1,
  kBoolean = 2,
  kComparisonDirection = 3,
  kComparisonType = 4,
  kDictionary = 6,
  kFftType = 7,
  kFloat = 8,
  kInteger = 9,
  kRngAlgorithm = 12,
  kRngDistribution = 13,
  kString = 14,
  kTensor = 15,
  kTranspose = 16,
  kType = 17,
};

enum TypeCode : uint8_t {
  kComplexType = 1,
  kFunctionType = 8,
  kTensorType = 20,
  kEncodedTensorType = 21,
  kTupleType = 23,
  kUnrankedTensorType = 25,
};

// The types that are only a code.
const std::map<uint64_t, const char*>& TypeNames() {
  static const std::map<uint64_t, const char*> names = {
      {0, "i1"},
      {2, "bf16"},
      {3, "f16"},
      {4, "f32"},
      {5, "f64"},
      {6, "f8E4M3FN"},
      {7, "f8E5M2"},
      {9, "index"},
      {10, "i4"},
      {11, "i8"},
      {12, "i16"},
      {13, "i32"},
      {14, "i64"},
      {15, "ui4"},
      {16, "ui8"},
      {17, "ui16"},
      {18, "ui32"},
      {19, "ui64"},
      {22, "!stablehlo.token"},
      {24, "!quant.uniform"},
      {27, "f8E4M3FNUZ"},
      {28, "f8E5M2FNUZ"},
      {29, "f8E4M3B11FNUZ"},
      {30, "!quant.uniform"},
      {31, "i2"},
      {32, "ui2"},
      {35, "f8E4M3"},
      {36, "f8E3M4"},
      {37, "f4E2M1FN"},
      {40, "f8E8M0FNU"},
  };
  return names;
}

// Bytecode stores an op's properties without their names, in the order of those names.
// An op that is not listed has none, and is known only in its first version.
const std::map<std::string, std::string, std::less<>>& PropertyNames() {
  static const std::string convolution =
      "batch_group_count feature_group_count input_batch_dimension input_feature_dimension "
      "input_spatial_dimensions kernel_input_feature_dimension kernel_output_feature_dimension "
      "kernel_spatial_dimensions lhs_dilation output_batch_dimension output_feature_dimension "
      "output_spatial_dimensions ";
  static const std::string convolution_window =
      "precision_config rhs_dilation window_reversal window_strides";
  static const std::string gather =
      "collapsed_slice_dims index_vector_dim indices_are_sorted offset_dims ";
  static const std::map<std::string, std::string, std::less<>> names = {
      {"batch_norm_grad_v1", "epsilon feature_index"},
      {"batch_norm_inference_v1", "epsilon feature_index"},
      {"batch_norm_training_v1", "epsilon feature_index"},
      {"broadcast_in_dim_v1", "broadcast_dimensions"},
      {"broadcast_v1", "broadcast_sizes"},
      {"call_v1", "callee"},
      {"cbrt_v2", "result_accuracy"},
      {"cholesky_v1", "lower"},
      {"compare_v1", "compare_type comparison_direction"},
      {"composite_v1", "composite_attributes decomposition name version"},
      {"composite_v2", "composite_attributes decomposition name version"},
      {"concatenate_v1", "dimension"},
      {"constant_v1", "value"},
      {"convolution_v1", convolution + "padding " + convolution_window},
      {"cosine_v2", "result_accuracy"},
      {"custom_call_v1",
       "api_version backend_config call_target_name called_computations has_side_effect "
       "operand_layouts output_operand_aliases result_layouts"},
      {"dot_general_v1",
       "lhs_batching_dimensions lhs_contracting_dimensions precision_config "
       "rhs_batching_dimensions rhs_contracting_dimensions"},
      {"dot_general_v2",
       "accumulation_type allow_imprecise_accumulation lhs_batching_dimensions "
       "lhs_component_count lhs_contracting_dimensions lhs_precision_type "
       "num_primitive_operations precision_config rhs_batching_dimensions rhs_component_count "
       "rhs_contracting_dimensions rhs_precision_type"},
      {"dot_v1", "precision_config"},
      {"dynamic_broadcast_in_dim_v1",
       "broadcast_dimensions known_expanding_dimensions known_nonexpanding_dimensions"},
      {"dynamic_conv_v1", convolution + "padding " + convolution_window},
      {"dynamic_conv_v2", convolution + convolution_window},
      {"dynamic_gather_v1", gather + "start_index_map"},
      {"dynamic_gather_v2",
       gather + "operand_batching_dims start_index_map start_indices_batching_dims"},
      {"dynamic_iota_v1", "iota_dimension"},
      {"dynamic_slice_v1", "slice_sizes"},
      {"exponential_minus_one_v2", "result_accuracy"},
      {"exponential_v2", "result_accuracy"},
      {"fft_v1", "fft_length fft_type"},
      {"func_v1", "arg_attrs function_type res_attrs sym_name sym_visibility"},
      {"gather_v1", gather + "slice_sizes start_index_map"},
      {"gather_v2",
       gather + "operand_batching_dims slice_sizes start_index_map start_indices_batching_dims"},
      {"get_dimension_size_v1", "dimension"},
      {"get_tuple_element_v1", "index"},
      {"iota_v1", "iota_dimension"},
      {"log_plus_one_v2", "result_accuracy"},
      {"log_v2", "result_accuracy"},
      {"logistic_v2", "result_accuracy"},
      {"map_v1", "dimensions"},
      {"pad_v1", "edge_padding_high edge_padding_low interior_padding"},
      {"reduce_precision_v1", "exponent_bits mantissa_bits"},
      {"reduce_v1", "dimensions"},
      {"reduce_window_v1",
       "base_dilations padding window_dilations window_dimensions window_strides"},
      {"reverse_v1", "dimensions"},
      {"rng_bit_generator_v1", "rng_algorithm"},
      {"rng_v1", "rng_distribution"},
      {"rsqrt_v2", "result_accuracy"},
      {"scatter_v1",
       "index_vector_dim indices_are_sorted inserted_window_dims scatter_dims_to_operand_dims "
       "unique_indices update_window_dims"},
      {"scatter_v2",
       "index_vector_dim indices_are_sorted input_batching_dims inserted_window_dims "
       "scatter_dims_to_operand_dims scatter_indices_batching_dims unique_indices "
       "update_window_dims"},
      {"select_and_scatter_v1", "padding window_dimensions window_strides"},
      {"set_dimension_size_v1", "dimension"},
      {"sine_v2", "result_accuracy"},
      {"slice_v1", "limit_indices start_indices strides"},
      {"sort_v1", "dimension is_stable"},
      {"sqrt_v2", "result_accuracy"},
      {"tan_v2", "result_accuracy"},
      {"tanh_v2", "result_accuracy"},
      {"transpose_v1", "permutation"},
      {"triangular_solve_v1", "left_side lower transpose_a unit_diagonal"},
  };
  return names;
}

Attribute ReadCase(BytecodeCursor& cursor, const std::vector<const char*>& cases) {
  const uint64_t index = cursor.Varint();
  if (!cursor.CheckIndex(index, cases.size(), "enumeration case")) return {};
  return {.kind = Attribute::Kind::kString, .text = cases[index]};
}

class Vhlo : public mlir::BytecodeDialect {
 public:
  Attribute ReadAttribute(std::string_view dialect, BytecodeCursor& cursor) const override {
    if (dialect != "vhlo") return {};
    switch (cursor.Varint()) {
      case kArray:
        return cursor.ArrayAttribute();
      case kBoolean:
        return {.kind = Attribute::Kind::kInteger, .integer = cursor.Varint() != 0};
      case kComparisonDirection:
        return ReadCase(cursor, {"EQ", "NE", "GE", "GT", "LE", "LT"});
      case kComparisonType:
        return ReadCase(cursor, {"NOTYPE", "FLOAT", "TOTALORDER", "SIGNED", "UNSIGNED"});
      case kDictionary:
        return cursor.DictionaryAttribute();
      case kFftType:
        return ReadCase(cursor, {"FFT", "IFFT", "RFFT", "IRFFT"});
      case kFloat:
      case kInteger:
        return cursor.NumberAttribute();
      case kRngAlgorithm:
        return ReadCase(cursor, {"DEFAULT", "THREE_FRY", "PHILOX"});
      case kRngDistribution:
        return ReadCase(cursor, {"", "UNIFORM", "NORMAL"});
      case kString:
        return cursor.StringAttribute();
      case kTensor:
        return cursor.DenseAttribute();
      case kTranspose:
        return ReadCase(cursor, {"TRANSPOSE_INVALID", "NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"});
      case kType:
        return {.kind = Attribute::Kind::kType, .type = cursor.ReadType()};
      default:
        return {};
    }
  }

  Type ReadType(std::string_view dialect, BytecodeCursor& cursor) const override {
    if (dialect != "vhlo") return {.name = "!" + std::string(dialect)};
    switch (const uint64_t code = cursor.Varint()) {
      case kComplexType:
        return cursor.ComplexType();
      case kFunctionType:
        return cursor.FunctionType();
      case kEncodedTensorType:
        cursor.Varint();  // Bounds on the dynamic sizes.
        [[fallthrough]];
      case kTensorType:
        return cursor.TensorType();
      case kTupleType:
        return cursor.TupleType();
      case kUnrankedTensorType:
        return {.kind = Type::Kind::kUnrankedTensor, .name = ToString(*cursor.ReadType())};
      default:
        const auto name = TypeNames().find(code);
        return {.name =
                    name != TypeNames().end() ? name->second : "VHLO type " + std::to_string(code)};
    }
  }

  bool ReadProperties(BytecodeCursor& cursor, mlir::Operation& op) const override {
    if (!op.name.starts_with(kPrefix)) return false;
    const auto names = PropertyNames().find(op.name.substr(kPrefix.size()));
    if (names == PropertyNames().end()) return false;
    for (absl::string_view name : absl::StrSplit(names->second, ' ')) {
      op.attributes.push_back({std::string(name), cursor.ReadAttribute()});
    }
    return cursor.AtEnd();
  }

  std::string OperationName(const std::string& stored_name) const override {
    if (!stored_name.starts_with(kPrefix)) return stored_name;
    const std::string versioned = stored_name.substr(kPrefix.size());
    if (!versioned.ends_with("_v1") && !PropertyNames().contains(versioned)) return stored_name;
    const std::string name = versioned.substr(0, versioned.rfind('_'));
    return (name == "func" || name == "call" ? "func." : "stablehlo.") + name;
  }
};

}  // namespace

absl::StatusOr<mlir::Document> ReadVhlo(std::string_view bytes) {
  return mlir::ReadBytecode(bytes, Vhlo());
}

}  // namespace graft::stablehlo
