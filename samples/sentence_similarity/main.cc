// Prints how alike the first sentence is to each of the others, by MiniLM's embeddings.
#include <cmath>
#include <cstdio>
#include <numeric>
#include <vector>

#include "graft/runtime.hpp"
#include "minilm.h"
#include "tokenizer.h"

namespace {

using graft::runtime::Context;
using graft::runtime::Status;

constexpr size_t kWidth = 384;
constexpr size_t kMaxPositions = 512;

// Sums the tokens' hidden states. Each call is as long as its sentence, with no padding.
Status Embed(Context& context, const std::vector<int64_t>& tokens, std::vector<float>& embedding) {
  const minilm_main_dims dims = {.batch_size = 1, .sequence_length = std::ssize(tokens)};
  minilm_main_shapes shapes;
  size_t workspace_size = 0;
  if (const graft_status status = minilm_main_sizes(&dims, &workspace_size, &shapes)) {
    return {status, graft_status_text(status)};
  }
  context.ReserveWorkspace(workspace_size);

  const std::vector<int64_t> ones(tokens.size(), 1), zeros(tokens.size(), 0);
  std::vector<float> hidden(tokens.size() * kWidth);
  const minilm_main_args args = {
      .input_ids = tokens.data(), .attention_mask = ones.data(), .token_type_ids = zeros.data()};
  const minilm_main_results results = {.last_hidden_state = hidden.data()};
  const graft_status status = minilm_main(context.get(), &dims, &args, &results);
  embedding.assign(kWidth, 0);
  for (size_t i = 0; i < hidden.size(); ++i) embedding[i % kWidth] += hidden[i];
  return context.Explain(status);
}

double Dot(const std::vector<float>& a, const std::vector<float>& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 4) {
    std::fputs("usage: similarity VOCAB.txt SENTENCE OTHER...\n", stderr);
    return 1;
  }
  const Tokenizer tokenizer(argv[1]);
  if (!tokenizer.ok()) {
    std::fprintf(stderr, "%s: not a WordPiece vocabulary\n", argv[1]);
    return 1;
  }
  const graft::runtime::Pool pool;
  Context context(pool);
  std::vector<float> first, other;
  for (int i = 2; i < argc; ++i) {
    const Status status =
        Embed(context, tokenizer.Encode(argv[i], kMaxPositions), i == 2 ? first : other);
    if (!status.ok()) {
      std::fprintf(stderr, "%s\n", status.message.c_str());
      return 1;
    }
    if (i == 2) continue;
    const double cosine = Dot(first, other) / std::sqrt(Dot(first, first) * Dot(other, other));
    std::printf("%6.3f  %s\n", cosine, argv[i]);
  }
  return 0;
}
