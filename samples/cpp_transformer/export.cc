// Defines a transformer block, tries it, and compiles it ahead of time.
#include <graft/trace.h>

#include <cmath>
#include <filesystem>
#include <iostream>

namespace gt = graft::trace;
using gt::Tensor;

constexpr int kTokens = 16;
constexpr int kWidth = 64;
constexpr int kHeads = 4;

struct Dense {
  Tensor kernel, bias;
  GRAFT_FIELDS(kernel, bias);

  static Dense Random(int seed, int inputs, int outputs) {
    return {gt::RandomNormal(seed, {inputs, outputs}) / std::sqrt(inputs), gt::Zeros({outputs})};
  }
  Tensor operator()(const Tensor& x) const { return MatMul(x, kernel) + bias; }
};

struct Norm {
  Tensor scale = gt::Ones({kWidth});
  Tensor bias = gt::Zeros({kWidth});
  GRAFT_FIELDS(scale, bias);

  Tensor operator()(const Tensor& x) const { return LayerNorm(x, scale, bias); }
};

struct Block {
  Norm attention_norm;
  Dense query = Dense::Random(1, kWidth, kWidth);
  Dense key = Dense::Random(2, kWidth, kWidth);
  Dense value = Dense::Random(3, kWidth, kWidth);
  Dense output = Dense::Random(4, kWidth, kWidth);
  Norm mlp_norm;
  Dense up = Dense::Random(5, kWidth, 4 * kWidth);
  Dense down = Dense::Random(6, 4 * kWidth, kWidth);
  GRAFT_FIELDS(attention_norm, query, key, value, output, mlp_norm, up, down);
};

// `x` is [batch, tokens, width].
Tensor Apply(const Block& block, Tensor x) {
  const Tensor h = block.attention_norm(x);
  const auto heads = [&](const Dense& dense) { return SplitHeads(dense(h), kHeads); };
  x +=
      block.output(MergeHeads(Attention(heads(block.query), heads(block.key), heads(block.value))));
  return x + block.down(TanhGelu(block.up(block.mlp_norm(x))));
}

int main(int argc, char** argv) try {
  const std::filesystem::path folder = argc > 1 ? argv[1] : ".";
  std::filesystem::create_directories(folder);

  const Block block;
  const Tensor x = gt::RandomNormal(0, {1, kTokens, kWidth});
  std::cout << Apply(block, x)[{0, 0, gt::Slice{0, 4}}] << "\n";

  gt::Module module;
  module.Add("apply", Apply, {"params", "x"}, block, x);
  module.Save(folder / "block.graft");
  module.Compile(folder / "block.a");
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
