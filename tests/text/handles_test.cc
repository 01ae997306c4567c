// Strings, variables and datasets in `.graft` text, with the evaluator's answers.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>
#include <sstream>
#include <string>
#include <utility>

#include "compiler/eval/evaluator.h"
#include "frontends/text/parser.h"
#include "frontends/text/printer.h"
#include "tests/text/test_graphs.h"

namespace graft {
namespace {

using ::testing::HasSubstr;

// A module and its printed copy, which must behave alike.
class Model {
 public:
  explicit Model(Module module)
      : module_(std::move(module)), copy_(OrDie(ParseGraftText(PrintGraftText(module_), "copy"))) {}

  std::string Call(const std::string& name, const std::string& arguments = "") {
    const std::string outcome = Outcome(module_, name, arguments, state_);
    EXPECT_EQ(Outcome(copy_, name, arguments, copy_state_), outcome);
    return outcome;
  }

 private:
  static std::string Outcome(const Module& module, const std::string& name,
                             const std::string& arguments, VariableValues& state) {
    const auto results = Evaluate(module, *module.Find(name), TensorsOf(arguments), 0, &state);
    return results.ok() ? TextOf(*results) : ErrorOf(results);
  }

  const Module module_, copy_;
  VariableValues state_, copy_state_;
};

std::string Values(const std::string& text) { return TextOf(TensorsOf(text)); }

// Runs statements, which end with a return, for one value of `n`.
std::string Outcome(const std::string& body, int n = 0) {
  const auto module = ParseGraftText("graft 1 function f(n: i64[]) {" + body + "}", "m.graft");
  return module.ok() ? Model(*module).Call("f", "i64[] " + std::to_string(n)) : ErrorOf(module);
}

TEST(Version1, KeepsItsMeaning) {
  std::stringstream text;
  text << std::ifstream(GRAFT_VERSION_1_FILE).rdbuf();
  Model model(OrDie(ParseGraftText(text.str(), "version1.graft")));
  EXPECT_EQ(model.Call("variable", "f32[3] [2, 8, 4], 2, true"),
            Values("f32[3] [3, 6, 4], 8.0, f32[2] [3, 4], f32[2] [2, 8]"));
}

TEST(Strings, PrintAsText) {
  const std::string text = R"(graft 1

variable names = string[2] ["é", "\377\000\"\n"]

function f(x: string[9]) {
  v0 = @names
  v1: bool[9] = equal(x, string[9] "a")
  @names = string[2] ""
  return (v0, v1)
}
)";
  EXPECT_EQ(PrintGraftText(OrDie(ParseGraftText(text, "m.graft"))), text);
}

TEST(Strings, MoveAndCompare) {
  EXPECT_EQ(Outcome(R"(s = pad(string[2] ["a", "a\0"], string[] "b", low=[1])
                       return (gather(s, n, axes=[0]), not_equal(s, string[] "a")))",
                    2),
            "string[1] \"a\\000\"\nbool[3] true false true\n");
}

TEST(Variables, CarryOverAndSurviveAFailure) {
  Model model(ModuleOf(R"(
    variable a = i32[] 1
    variable b = i32[] 2
    variable steps = i32[2] 5
    private function bump(by: i32[]) { @a = add(@a, by) return @steps }
    function swap() { old = @a  @a = @b  @b = old  return old }
    function add_twice(by: i32[]) {
      call(by, callee=bump)
      steps = call(by, callee=bump)
      assert(less(@a, 100), message="too large")
      return (@a, @b, steps)
    })"));
  EXPECT_EQ(model.Call("swap"), Values("1"));
  EXPECT_EQ(model.Call("add_twice", "10"), Values("22, 1, i32[2] 5"));
  EXPECT_EQ(model.Call("add_twice", "50"), "too large");
  EXPECT_EQ(model.Call("swap"), Values("22"));
}

TEST(Datasets, Reduce) {
  EXPECT_EQ(Outcome("return reduce_dataset(range(0, 10), 0) (s, x) { yield add(s, x) }"),
            Values("i64[] 45"));
  EXPECT_EQ(Outcome(R"(x, y = reduce_dataset(range(1, 10), 1, 1, use_inter_op_parallelism=false)
                         (x, y) { yield add(x, 1), mul(x, y) }
                       return (x, y))"),
            Values("i64[] 10, i64[] 362880"));
  const std::string misfit =
      "x, y = reduce_dataset(range(0, n), 1, 3) (x, y) { yield add(x, y) } return (x, y)";
  EXPECT_EQ(Outcome(misfit, 0), Values("i64[] 1, i64[] 3"));
  EXPECT_THAT(Outcome(misfit, 1), HasSubstr("state"));
  EXPECT_THAT(Outcome("return reduce_dataset(range(0, 5, n), 0) (s) { yield s }"),
              HasSubstr("step"));
}

TEST(Datasets, Transform) {
  // Writes the elements of `d` as decimal digits.
  const auto digits = [](const std::string& d) {
    return Outcome("d = " + d + " return reduce_dataset(d, 0) (s, x) { yield add(mul(s, 10), x) }",
                   5);
  };
  const std::pair<std::string, std::string> cases[] = {
      {"map(range(n)) (x) { yield add(x, n) }", "56789"},
      {"filter(range(9, 0, -2)) (x) { yield not_equal(x, n) }", "9731"},
      {"take_while(range(1, 9)) (x) { yield less(x, n) }", "1234"},
      {"take(skip(repeat(range(1, 4)), 1), n)", "23123"},
      {"cache(prefetch(concatenate(from_tensors(n), from_tensor_slices(i64[2] [7, 8])), 2))",
       "578"},
      {"map(zip(enumerate(range(2, 9), 1), range(3))) (i, x, y) { yield add(add(i, x), y) }",
       "369"},
      {"scan_dataset(range(1, 4), 0) (s, x) { yield add(s, x), add(s, n) }", "568"},
      {"map(batch(range(n), 2)) (b) { yield reduce(add(b, b), with=add) }", "308"},
      {"unbatch(batch(range(1, 8), 3, drop_remainder=true))", "123456"},
      {"map(range(1, 4)) (k) { yield reduce_dataset(range(k), 0) (s) { yield add(s, k) } }", "149"},
      {R"(map(range(1, 3)) (k) { bind_dim(k, symbol=m) yield reduce(i64[m] 2, with=add) }
          d = concatenate(d, d))",
       "2424"},
  };
  for (const auto& [pipeline, expected] : cases) {
    EXPECT_EQ(digits(pipeline), Values("i64[] " + expected)) << pipeline;
  }
}

TEST(Iterators, PassThroughLoopsAndBranches) {
  const std::string sum_after_first = R"(
    it, first = get_next(iterator(range(3, n)))
    it, next = case(1) { yield it, no_value(types=[i64[]]) } {
      it, next = get_next_as_optional(it)
      yield it, next
    }
    it, next, sum = while(it, next, i64[] 0) (it, next, sum) { yield has_value(next) } (it, next, sum) {
      it, after = get_next_as_optional(it)
      yield it, after, add(sum, get_value(next))
    }
    return (first, sum, get_value(optional(n))))";
  EXPECT_EQ(Outcome(sum_after_first, 7), Values("i64[] 3, i64[] 15, i64[] 7"));
  EXPECT_THAT(Outcome(sum_after_first, 3), HasSubstr("no more elements"));
}

TEST(Handles, MistakesAreExplained) {
  const std::pair<std::string, std::string> cases[] = {
      {"return range(3)", "this is a dataset, and a tensor is needed"},
      {"d = range(3) return [d]", "this is a dataset"},
      {"return add(iterator(range(3)), 1)", "this is an iterator"},
      {"return get_next(range(3))", "this is a dataset, and an iterator is needed"},
      {"map() return n", "map needs a dataset"},
      {"range() return n", "takes at least 1 tensor operands, not 0"},
      {"range(3, step=1) return n", "range has no attribute step"},
      {"map(range(3)) (a, b) { yield a } return n", "2 names for 1 values"},
      {"map(range(3)) (a) { yield range(a) } return n", "this is a dataset"},
      {"case(0) { yield range(1) } { yield range(2) } return n", "of another pipeline"},
      {"case(0) { yield optional(n) } { yield true, n } return n", "is a tensor, not an optional"},
      {"return @v", "no variable named v"},
      {"return n } variable v = i32[k] 0 {", "needs a fixed shape"},
      {"return n } variable v = i8[] 0 variable v = i8[] 0 {", "another variable"},
      {"return n } variable v = i8[] 0 function g() { @v = 1 return none", "is i8[], not i32[]"},
      {"return n } variable v = i32[] 0 function g() { case(0) { @v = 1 yield }",
       "inside a region"},
      {"return string[] 3", "a string in double quotes"},
      {R"(return string[1] base64 "AAAAAAAAAAA=")", "expected '['"},
      {R"(return less(string[] "a", string[] "b"))", "does not take string"},
      {"return bitcast(n, to=string)", "strings can only be moved"},
  };
  for (const auto& [body, message] : cases) EXPECT_THAT(Outcome(body), HasSubstr(message)) << body;
}

}  // namespace
}  // namespace graft
