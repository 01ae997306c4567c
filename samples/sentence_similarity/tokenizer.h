// BERT's WordPiece tokens. Only ASCII is lower-cased and split at punctuation.
#pragma once

#include <cctype>
#include <cstdint>
#include <fstream>
#include <map>
#include <string>
#include <vector>

class Tokenizer {
 public:
  explicit Tokenizer(const std::string& vocabulary_path) {
    std::ifstream file(vocabulary_path);
    int64_t next = 0;
    for (std::string line; std::getline(file, line);) tokens_[line] = next++;
  }

  bool ok() const {
    return tokens_.contains("[CLS]") && tokens_.contains("[SEP]") && tokens_.contains("[UNK]");
  }

  // Cuts a text that has more than `limit` tokens.
  std::vector<int64_t> Encode(const std::string& text, size_t limit) const {
    std::vector<int64_t> tokens = {tokens_.at("[CLS]")};
    std::string word;
    for (unsigned char c : text + " ") {
      if (std::isspace(c) || std::ispunct(c)) {
        AppendWord(word, tokens);
        word.clear();
        if (std::ispunct(c)) AppendWord({static_cast<char>(c)}, tokens);
      } else {
        word += static_cast<char>(std::tolower(c));
      }
    }
    if (tokens.size() >= limit) tokens.resize(limit - 1);
    tokens.push_back(tokens_.at("[SEP]"));
    return tokens;
  }

 private:
  // Takes the longest known piece each time.
  void AppendWord(const std::string& word, std::vector<int64_t>& tokens) const {
    constexpr size_t kLongestWord = 100;
    const size_t before = tokens.size();
    for (size_t start = 0, end = word.size(); start < word.size();) {
      if (end == start || word.size() > kLongestWord) {
        tokens.resize(before);
        tokens.push_back(tokens_.at("[UNK]"));
        return;
      }
      const auto piece = tokens_.find((start > 0 ? "##" : "") + word.substr(start, end - start));
      if (piece == tokens_.end()) {
        --end;
      } else {
        tokens.push_back(piece->second);
        start = end;
        end = word.size();
      }
    }
  }

  std::map<std::string, int64_t> tokens_;
};
