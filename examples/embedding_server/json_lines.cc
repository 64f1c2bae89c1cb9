#include "json_lines.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <istream>
#include <limits>
#include <mutex>
#include <optional>
#include <ostream>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "nlohmann/json.hpp"

namespace embedding {
namespace {

using Json = nlohmann::json;

constexpr size_t kLongestLine = 1 << 20;

// Keeps one byte more than `kLongestLine` at most, so that no line can use up memory.
std::optional<std::string> ReadLine(std::streambuf& in) {
  std::string line;
  for (int c = in.sbumpc(); c != '\n'; c = in.sbumpc()) {
    if (c == std::char_traits<char>::eof())
      return line.empty() ? std::nullopt : std::optional(line);
    if (line.size() <= kLongestLine) line.push_back(static_cast<char>(c));
  }
  return line;
}

absl::StatusOr<Tokens> TokensOf(const Json& request) {
  const auto list = request.find("tokens");
  if (list == request.end() || !list->is_array() || request.size() > 1 + request.count("id")) {
    return absl::InvalidArgumentError(R"(a request has a list of "tokens", an "id" and no more)");
  }
  Tokens tokens;
  tokens.reserve(list->size());
  for (const Json& token : *list) {
    if (!token.is_number_unsigned() ||
        token.get<uint64_t>() > std::numeric_limits<int32_t>::max()) {
      return absl::InvalidArgumentError("tokens are integers from 0 up to the vocabulary's size");
    }
    tokens.push_back(token.get<int32_t>());
  }
  return tokens;
}

struct ParsedLine {
  absl::StatusOr<Tokens> tokens;
  std::string id = "null";  // As JSON.
};

ParsedLine Parse(const std::string& line) {
  if (line.size() > kLongestLine) return {absl::InvalidArgumentError("the line is over 1 MiB")};
  const Json request = Json::parse(line, nullptr, /*allow_exceptions=*/false);
  if (!request.is_object()) return {absl::InvalidArgumentError("the line is not a JSON object")};
  const auto id = request.find("id");
  if (id == request.end()) return {TokensOf(request)};
  if (id->is_number_integer() || id->is_string()) return {TokensOf(request), id->dump()};
  return {absl::InvalidArgumentError("an id is an integer or a string")};
}

std::string Format(const std::string& id, const absl::StatusOr<Embedding>& answer) {
  if (!answer.ok()) {
    const Json message = std::string(answer.status().message());
    return absl::StrCat(R"({"id":)", id, R"(,"error":)",
                        message.dump(-1, ' ', false, Json::error_handler_t::replace), "}");
  }
  if (!std::ranges::all_of(*answer, [](float x) { return std::isfinite(x); })) {
    return Format(id, absl::InternalError("the model gave a NaN or an infinity"));
  }
  const auto exactly = [](std::string* out, float x) { absl::StrAppendFormat(out, "%.9g", x); };
  return absl::StrCat(R"({"id":)", id, R"(,"embedding":[)", absl::StrJoin(*answer, ",", exactly),
                      "]}");
}

}  // namespace

void ServeJsonLines(std::unique_ptr<Server> server, std::istream& in, std::ostream& out) {
  std::mutex writing;
  while (const std::optional<std::string> line = ReadLine(*in.rdbuf())) {
    if (line->size() <= kLongestLine && absl::StripAsciiWhitespace(*line).empty()) continue;
    ParsedLine request = Parse(*line);
    Server::Reply reply = [&, id = request.id](const absl::StatusOr<Embedding>& answer) {
      const std::string text = Format(id, answer);
      const std::scoped_lock lock(writing);
      out << text << '\n' << std::flush;
    };
    if (request.tokens.ok()) {
      server->Submit(*std::move(request.tokens), std::move(reply));
    } else {
      reply(request.tokens.status());
    }
  }
  server.reset();  // Its last replies still need `writing`.
}

}  // namespace embedding
