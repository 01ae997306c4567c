#include "tests/text/test_graphs.h"

#include <cmath>

#include "absl/strings/str_cat.h"
#include "compiler/eval/evaluator.h"
#include "frontends/text/literals.h"
#include "frontends/text/parser.h"
#include "frontends/text/printer.h"

namespace graft {
namespace {

Tensor RealParts(const Tensor& x) {
  if (!IsComplex(x.dtype())) return x;
  return x.Reinterpreted(RealPartType(x.dtype()), {x.element_count(), 2});
}

}  // namespace

Module ModuleOf(const std::string& functions) {
  return OrDie(ParseGraftText("graft 1\n" + functions, "test.graft"));
}

Function FunctionOf(const std::string& text) { return ModuleOf("function f" + text).functions[0]; }

std::string TextOf(const Function& function) { return PrintGraftText({{function}}); }

std::vector<Tensor> TensorsOf(const std::string& values) {
  return OrDie(Evaluate({}, FunctionOf("() { return [" + values + "] }"), {}));
}

std::string TextOf(const std::vector<Tensor>& tensors) {
  std::string out;
  for (const Tensor& tensor : tensors) {
    out += tensor.type().ToString();
    const Tensor parts = RealParts(tensor);
    for (int64_t i = 0; i < parts.element_count(); ++i) {
      const bool is_nan = IsFloat(parts.dtype()) && std::isnan(parts.GetDouble(i));
      out += " " + (is_nan ? "nan" : text::ElementText(parts, i));
    }
    out += "\n";
  }
  return out;
}

std::string Difference(const Tensor& actual, const Tensor& expected, double tolerance,
                       double floor) {
  if (actual.type() != expected.type()) {
    return absl::StrCat("got ", actual.type().ToString(), ", expected ",
                        expected.type().ToString());
  }
  const Tensor got = RealParts(actual);
  const Tensor wanted = RealParts(expected);
  const bool is_complex = IsComplex(actual.dtype());
  const int size = ByteSize(got.dtype());
  for (int64_t i = 0; i < got.element_count(); ++i) {
    if (std::memcmp(got.data() + i * size, wanted.data() + i * size, size) == 0) continue;
    if (IsFloat(got.dtype())) {
      const double a = got.GetDouble(i);
      const double b = wanted.GetDouble(i);
      const double other_part = is_complex ? std::abs(wanted.GetDouble(i ^ 1)) : 0;
      const double scale =
          std::max({floor, std::abs(b), std::isfinite(other_part) ? other_part : 0});
      if (a == b || (std::isnan(a) && std::isnan(b))) continue;
      if (std::isfinite(b) && std::abs(a - b) <= tolerance * scale) continue;
    }
    const int64_t index = is_complex ? i / 2 : i;
    return absl::StrCat("element ", index, " of ", actual.type().ToString(), " is ",
                        text::ElementText(actual, index), ", expected ",
                        text::ElementText(expected, index));
  }
  return "";
}

}  // namespace graft
