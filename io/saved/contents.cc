#include "fusegraph/io/saved/contents.h"

#include <exception>
#include <new>

#include "absl/strings/str_cat.h"
#include "fusegraph/base/printable.h"
#include "fusegraph/io/saved/container.h"
#include "fusegraph/io/saved/plan_records.h"

namespace fusegraph::saved {
namespace {

using planner::IndexAtom;
using planner::IndexExpr;

// Parsing recurses, and a dim's formula nests deepest.
constexpr int kDeepest = 4096;

// Builds values as the library does, but only of the kinds and to the depth that are written.
class Parser : public nlohmann::json_sax<Json> {
 public:
  Json Finish() && { return std::move(open_.front().at(0)); }

  bool null() override { return Add(nullptr); }
  bool boolean(bool value) override { return Add(value); }
  bool number_integer(number_integer_t value) override { return Add(value); }
  bool number_unsigned(number_unsigned_t value) override { return Add(value); }
  bool number_float(number_float_t value, const string_t&) override { return Add(value); }
  bool string(string_t& value) override { return Add(std::move(value)); }

  bool start_array(size_t count) override {
    open_.emplace_back().reserve(std::min<size_t>(count, 64));
    return std::ssize(open_) <= kDeepest;
  }

  bool end_array() override {
    Json array = std::move(open_.back());
    open_.pop_back();
    return Add(std::move(array));
  }

  bool binary(binary_t&) override { return false; }
  bool start_object(size_t) override { return false; }
  bool key(string_t&) override { return false; }
  bool end_object() override { return false; }
  bool parse_error(size_t, const std::string&, const Json::exception&) override { return false; }

 private:
  bool Add(Json value) {
    open_.back().push_back(std::move(value));
    return true;
  }

  std::vector<Json::array_t> open_{1};
};

}  // namespace

Json Codec<IndexExpr>::Encode(const IndexExpr& expr) {
  if (expr.is_constant()) return expr.constant();
  Json json = EncodeFields(expr.constant());
  for (const auto& [coefficient, atom] : expr.terms()) {
    json.push_back(
        EncodeFields(coefficient, atom->kind, atom->parameter, atom->range, atom->operand));
  }
  return json;
}

IndexExpr Codec<IndexExpr>::Decode(const Json& json) {
  if (!json.is_array()) return saved::Decode<int64_t>(json);
  std::vector<std::pair<int64_t, IndexAtom>> terms;
  for (const Json& term : ItemsOf(json) | std::views::drop(1)) {
    auto& [coefficient, atom] = terms.emplace_back();
    DecodeFields(term, coefficient, atom.kind, atom.parameter, atom.range, atom.operand);
    Expect(atom.parameter >= 0 && (atom.kind != IndexAtom::Kind::kVariable || atom.parameter < 64),
           "an index is out of range");
  }
  return IndexExpr::Verbatim(saved::Decode<int64_t>(json.at(0)), terms);
}

template <typename Contents>
std::string ToCbor(const Contents& contents) {
  std::string bytes;
  Json::to_cbor(Encode(contents), bytes);
  return bytes;
}

template <typename Contents>
absl::StatusOr<Contents> FromCbor(std::string_view bytes) try {
  Parser parser;
  if (!Json::sax_parse(bytes, &parser, Json::input_format_t::cbor))
    return Damaged("a section cannot be parsed");
  return Decode<Contents>(std::move(parser).Finish());
} catch (const UnregisteredFunction& function) {
  return absl::FailedPreconditionError(absl::StrCat("it calls the function '",
                                                    base::Printable(function.name),
                                                    "', which is not registered as it was then"));
} catch (const std::invalid_argument& error) {
  return Damaged(error.what());
} catch (const Json::exception& error) {
  return Damaged(error.what());
}

template std::string ToCbor(const ir::Dag&);
template std::string ToCbor(const Manifest&);
template std::string ToCbor(const Catalog&);
template std::string ToCbor(const StoredPlan&);
template absl::StatusOr<ir::Dag> FromCbor(std::string_view);
template absl::StatusOr<Manifest> FromCbor(std::string_view);
template absl::StatusOr<Catalog> FromCbor(std::string_view);
template absl::StatusOr<StoredPlan> FromCbor(std::string_view);

}  // namespace fusegraph::saved
