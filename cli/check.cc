#include "cli/check.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"
#include "cli/tensors.h"
#include "compiler/emit/descriptor.h"
#include "compiler/emit/emit.h"
#include "compiler/eval/evaluator.h"
#include "compiler/support/status_macros.h"
#include "runtime/program/inputs.h"
#include "runtime/program/numpy.h"

namespace graft {
namespace {

// Dimensions left open take this size: above 1, so that broadcasts cannot hide faults.
constexpr int64_t kSeededDimension = 3;

std::vector<Tensor> Views(const std::vector<graft_tensor>& leaves) {
  std::vector<Tensor> tensors;
  for (const graft_tensor& leaf : leaves) tensors.push_back(View(leaf));
  return tensors;
}

absl::StatusOr<std::vector<graft_tensor>> ChooseInputs(Job& job, const graft_function& function,
                                                       const Options& options) {
  std::vector<graft_tensor> leaves(function.arguments->leaf_count);
  std::vector<int64_t> dims(function.dim_count, kSeededDimension);
  std::vector<const char*> inputs;
  for (const std::string& input : options.arguments) inputs.push_back(input.c_str());
  GRAFT_RETURN_IF_ERROR(job.Check(
      inputs.empty()
          ? graft_make_inputs(&job, &function, dims.data(), options.seed, leaves.data())
          : graft_read_inputs(&job, &function, inputs.data(), inputs.size(), leaves.data())));
  GRAFT_RETURN_IF_ERROR(
      job.Check(graft_infer_dims(&function, leaves.data(), dims.data(), &job.error) == GRAFT_OK));
  return leaves;
}

absl::StatusOr<std::vector<Tensor>> ReadResults(Job& job, const std::string& path,
                                                const graft_tree& tree) {
  std::vector<graft_tensor> leaves(tree.leaf_count);
  graft_bytes file;
  const bool ok = graft_read_file(&job, path.c_str(), &file) &&
                  graft_read_npz_leaves(&job, file, &tree, leaves.data());
  GRAFT_RETURN_IF_ERROR(Within(path, job.Check(ok)));
  return Views(leaves);
}

struct Verdict {
  bool matches;
  std::string detail;
};

std::string Position(int64_t index, const Extents& extents) {
  Shape position(extents.size());
  for (size_t axis = extents.size(); axis-- > 0; index /= extents[axis]) {
    position[axis] = index % extents[axis];
  }
  return ToString(position);
}

Verdict CompareIntegers(const Tensor& got, const Tensor& expected) {
  for (int64_t i = 0; i < got.element_count(); ++i) {
    if (got.GetInteger(i) == expected.GetInteger(i)) continue;
    return {false, absl::StrCat("at ", Position(i, got.extents()), ": ", got.GetInteger(i),
                                ", expected ", expected.GetInteger(i))};
  }
  return {true, "exact"};
}

Verdict CompareFloats(const Tensor& got, const Tensor& expected, double tolerance) {
  const DType part = RealPartType(got.dtype());
  const int parts = IsComplex(got.dtype()) ? 2 : 1;
  const Extents flat = {got.element_count() * parts};
  const Tensor a = got.Reinterpreted(part, flat), b = expected.Reinterpreted(part, flat);
  double largest = 0, worst = 0;
  int64_t worst_index = 0;
  for (int64_t i = 0; i < flat[0]; ++i) {
    const double x = a.GetDouble(i), y = b.GetDouble(i);
    if (std::isfinite(y)) largest = std::max(largest, std::abs(y));
    if (x == y || (std::isnan(x) && std::isnan(y))) continue;
    const double error = std::isnan(x - y) ? INFINITY : std::abs(x - y);
    if (error > worst) {
      worst = error;
      worst_index = i;
    }
  }
  if (worst == 0) return {true, "exact"};
  // A narrow float cannot be closer than its last place.
  tolerance = std::max(tolerance, std::ldexp(1.0, -FormatOf(part).mantissa_bits));
  Verdict verdict = {worst <= tolerance * largest,
                     absl::StrFormat("error %.2g of the largest value", worst / largest)};
  if (!verdict.matches) {
    absl::StrAppendFormat(&verdict.detail, ", at %s: %.9g, expected %.9g",
                          Position(worst_index / parts, got.extents()), a.GetDouble(worst_index),
                          b.GetDouble(worst_index));
  }
  return verdict;
}

Verdict Compare(const Tensor& got, const Tensor& expected, double tolerance) {
  if (got.type() != expected.type()) return {false, "expected " + expected.type().ToString()};
  return IsFloat(RealPartType(got.dtype())) ? CompareFloats(got, expected, tolerance)
                                            : CompareIntegers(got, expected);
}

// Returns how many leaves differ.
absl::StatusOr<int> CheckFunction(const Module& module, const Descriptor& descriptor,
                                  const Options& options, const Staging& staging,
                                  const std::string& program) {
  const graft_function& function = descriptor.function();
  const std::string input = staging.Path("input.npz"), output = staging.Path("output.npz");
  Job job;
  GRAFT_ASSIGN_OR_RETURN(const auto inputs, ChooseInputs(job, function, options));
  GRAFT_ASSIGN_OR_RETURN(const std::vector<Tensor> expected,
                         options.expected.empty()
                             ? Evaluate(module, descriptor.source(), Views(inputs), options.seed)
                             : ReadResults(job, options.expected, descriptor.result()));
  GRAFT_RETURN_IF_ERROR(
      job.Check(graft_write_npz(&job, input.c_str(), function.arguments, inputs.data())));
  GRAFT_RETURN_IF_ERROR(staging.Run({program, "--function", function.name, "--seed",
                                     std::to_string(options.seed), input, "-o", output}));
  GRAFT_ASSIGN_OR_RETURN(const std::vector<Tensor> got,
                         ReadResults(job, output, descriptor.result()));

  absl::PrintF("function %s\n", function.name);
  int differing = 0;
  for (size_t i = 0; i < got.size(); ++i) {
    const Verdict verdict = Compare(got[i], expected[i], options.tolerance);
    differing += !verdict.matches;
    absl::PrintF("  %-7s %s: %s, %s\n", verdict.matches ? "ok" : "DIFFERS",
                 descriptor.result().leaves[i].path, got[i].type().ToString(), verdict.detail);
  }
  return differing;
}

}  // namespace

absl::Status Check(const Module& module, const CompiledCode& code, const Options& options) {
  GRAFT_ASSIGN_OR_RETURN(const Descriptors descriptors, DescribeExports(module));
  if (descriptors.size() > 1 && !(options.arguments.empty() && options.expected.empty())) {
    return Invalid("INPUT and --expect are for one function; choose it with --function");
  }
  GRAFT_ASSIGN_OR_RETURN(const auto staging, Staging::InTemporaryFolder());
  GRAFT_ASSIGN_OR_RETURN(const std::string program,
                         StageExecutable(module, code, options.target, *staging));
  int differing = 0;
  for (const auto& descriptor : descriptors) {
    GRAFT_ASSIGN_OR_RETURN(const int count,
                           CheckFunction(module, *descriptor, options, *staging, program));
    differing += count;
  }
  if (differing == 0) return absl::OkStatus();
  return Invalid(differing, differing == 1 ? " leaf differs from " : " leaves differ from ",
                 options.expected.empty() ? "the evaluator" : options.expected);
}

}  // namespace graft
