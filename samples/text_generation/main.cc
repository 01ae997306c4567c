// Continues a text with distilgpt2, one greedy token at a time.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "gpt2.h"
#include "graft/runtime.hpp"
#include "tokenizer.h"

namespace {

constexpr int64_t kVocabulary = 50257;
constexpr int64_t kMaxPositions = 1024;

class Generator {
 public:
  // Adds `tokens` to the text so far, and picks the one most likely to follow.
  graft::runtime::Status Next(const std::vector<int64_t>& tokens, int64_t& next) {
    const gpt2_main_dims dims = {.length = std::ssize(tokens), .past_length = past_length_};
    gpt2_main_shapes shapes;
    size_t workspace_size = 0;
    if (const graft_status status = gpt2_main_sizes(&dims, &workspace_size, &shapes)) {
      return {status, graft_status_text(status)};
    }
    context_.ReserveWorkspace(workspace_size);
    size_t cache_size = 1;
    for (int64_t extent : shapes.present) cache_size *= extent;
    present_.resize(cache_size);

    const gpt2_main_args args = {.tokens = tokens.data(), .past = past_.data()};
    const gpt2_main_results results = {.logits = logits_.data(), .present = present_.data()};
    if (const graft_status status = gpt2_main(context_.get(), &dims, &args, &results)) {
      return context_.Explain(status);
    }
    // This call's keys and values are the next one's past.
    past_.swap(present_);
    past_length_ += dims.length;
    next = std::ranges::max_element(logits_) - logits_.begin();
    return {};
  }

 private:
  graft::runtime::Pool pool_;
  graft::runtime::Context context_{pool_};
  int64_t past_length_ = 0;
  std::vector<float> past_;
  std::vector<float> present_;
  std::vector<float> logits_ = std::vector<float>(kVocabulary);
};

int Fail(const std::string& message) {
  std::fprintf(stderr, "%s\n", message.c_str());
  return 1;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 3 || argc > 4) return Fail("usage: generate MERGES.txt PROMPT [TOKEN_COUNT]");
  const Tokenizer tokenizer(argv[1]);
  if (tokenizer.size() != kVocabulary - 1)
    return Fail(std::string(argv[1]) + ": not GPT-2's merges");
  std::vector<int64_t> tokens = tokenizer.Encode(argv[2]);
  const int64_t room = kMaxPositions - std::ssize(tokens);
  if (tokens.empty() || room <= 0) return Fail("the prompt must have from 1 to 1023 tokens");
  const int64_t count = std::min<int64_t>(argc > 3 ? std::atoi(argv[3]) : 30, room);

  Generator generator;
  std::fputs(argv[2], stdout);
  for (int64_t i = 0; i < count; ++i) {
    int64_t next = 0;
    if (const auto status = generator.Next(tokens, next); !status.ok()) return Fail(status.message);
    if (next == tokenizer.size()) break;
    std::fputs(tokenizer.Text(next).c_str(), stdout);
    std::fflush(stdout);
    tokens = {next};
  }
  std::puts("");
  return 0;
}
