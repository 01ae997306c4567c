// GPT-2's byte-pair encoding. The vocabulary follows from merges.txt alone: the
// 256 bytes, then one token for each merge.
#pragma once

#include <cstdint>
#include <fstream>
#include <map>
#include <regex>
#include <string>
#include <utility>
#include <vector>

class Tokenizer {
 public:
  explicit Tokenizer(const std::string& merges_path) {
    // The file spells each byte as one character: itself if it is printable, and
    // otherwise one of those from U+0100 on.
    std::map<std::string, int64_t> by_spelling;
    int unprintable = 0;
    for (bool printable : {true, false}) {
      for (int byte = 0; byte < 256; ++byte) {
        if (((byte > 32 && byte < 127) || (byte > 160 && byte != 173)) != printable) continue;
        byte_tokens_[byte] = by_spelling[Utf8(printable ? byte : 256 + unprintable++)] = size();
        texts_.emplace_back(1, static_cast<char>(byte));
      }
    }
    std::ifstream file(merges_path);
    std::string version, left, right;
    std::getline(file, version);
    while (file >> left >> right) {
      const std::pair pair(by_spelling[left], by_spelling[right]);
      merges_[pair] = by_spelling[left + right] = size();
      texts_.push_back(texts_[pair.first] + texts_[pair.second]);
    }
  }

  // Also the token that ends a text.
  int64_t size() const { return static_cast<int64_t>(texts_.size()); }
  const std::string& Text(int64_t token) const { return texts_[token]; }

  // Whatever is outside ASCII counts as a letter.
  std::vector<int64_t> Encode(const std::string& text) const {
    static const std::regex kWord(
        R"('s|'t|'re|'ve|'m|'ll|'d| ?[a-zA-Z]+| ?[0-9]+| ?[^\sa-zA-Z0-9]+|\s+(?!\S)|\s+)");
    std::string ascii = text;
    for (char& c : ascii) c = static_cast<unsigned char>(c) < 128 ? c : 'x';
    std::vector<int64_t> tokens;
    for (std::sregex_iterator word(ascii.begin(), ascii.end(), kWord), end; word != end; ++word) {
      const std::vector<int64_t> pieces = EncodeWord(text.substr(word->position(), word->length()));
      tokens.insert(tokens.end(), pieces.begin(), pieces.end());
    }
    return tokens;
  }

 private:
  static std::string Utf8(int code) {
    if (code < 0x80) return {static_cast<char>(code)};
    return {static_cast<char>(0xc0 | code >> 6), static_cast<char>(0x80 | (code & 0x3f))};
  }

  // Applies the earliest merge that fits, until none does.
  std::vector<int64_t> EncodeWord(const std::string& word) const {
    std::vector<int64_t> tokens;
    for (unsigned char byte : word) tokens.push_back(byte_tokens_[byte]);
    while (true) {
      int64_t merged = size();
      int place = -1;
      for (int i = 0; i + 1 < std::ssize(tokens); ++i) {
        const auto merge = merges_.find({tokens[i], tokens[i + 1]});
        if (merge == merges_.end() || merge->second >= merged) continue;
        merged = merge->second;
        place = i;
      }
      if (place < 0) return tokens;
      tokens[place] = merged;
      tokens.erase(tokens.begin() + place + 1);
    }
  }

  int64_t byte_tokens_[256] = {};
  std::vector<std::string> texts_;
  std::map<std::pair<int64_t, int64_t>, int64_t> merges_;
};
