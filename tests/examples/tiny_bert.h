#ifndef FUSEGRAPH_TESTS_EXAMPLES_TINY_BERT_H_
#define FUSEGRAPH_TESTS_EXAMPLES_TINY_BERT_H_

#include <string>

namespace fusegraph::test {

inline constexpr int kBertVocabulary = 100;
inline constexpr int kBertPositions = 24;
inline constexpr int kBertWidth = 64;

// The bytes of an ONNX model with BERT's inputs and output, one layer and random weights. Batch and
// length are symbolic, and attention is spelled out as exporters do.
std::string TinyBert();

}  // namespace fusegraph::test

#endif  // FUSEGRAPH_TESTS_EXAMPLES_TINY_BERT_H_
