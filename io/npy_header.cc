#include "fusegraph/io/npy_header.h"

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "fusegraph/graph/ir/shape.h"

namespace fusegraph::io {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr int kAlignment = 64;

// All that version 1 can express. Only structured dtypes need more than a few hundred bytes.
constexpr size_t kMaxDictionarySize = 65535;

constexpr std::pair<DType, std::string_view> kTypeCodes[] = {
    {DType::kBool, "b1"}, {DType::kI8, "i1"},  {DType::kU8, "u1"},  {DType::kI16, "i2"},
    {DType::kU16, "u2"},  {DType::kI32, "i4"}, {DType::kU32, "u4"}, {DType::kI64, "i8"},
    {DType::kU64, "u8"},  {DType::kF16, "f2"}, {DType::kF32, "f4"}, {DType::kF64, "f8"},
};

// What to tell the user about other type codes. The first matching prefix counts.
constexpr std::pair<std::string_view, std::string_view> kAdviceOnTypeCodes[] = {
    {"u8", "uint64; save a.astype(np.int64) instead, if the values fit"},
    {"f", "an unusual float; save a.astype(np.float64) instead"},
    {"c", "complex; save a.real and a.imag instead"},
    {"V2", "untyped, which is how bfloat16 is saved; save a.astype(np.float32) and cast it back"},
    {"V", "untyped bytes; save a.astype(np.float32) instead"},
    {"O", "pickled Python objects; save an array of numbers instead"},
    {"S", "text; save an array of numbers instead"},
    {"U", "text; save an array of numbers instead"},
    {"M", "datetime64; save a.astype(np.int64) instead"},
    {"m", "timedelta64; save a.astype(np.int64) instead"},
};

// Files that are often given in place of a .npy file, by their first bytes.
constexpr std::pair<std::string_view, std::string_view> kOtherFormats[] = {
    {"PK", "a zip archive such as .npz, not a .npy file; unzip it to get one .npy file an array"},
    {"version ", "a Git LFS pointer, not the data; run `git lfs pull`"},
    {"\x1f\x8b", "gzip-compressed; unpack it first"},
    {"\x80", "a Python pickle, not a .npy file; write it with np.save"},
};

template <typename... Parts>
absl::Status Refuse(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

std::string Excerpt(std::string_view text) { return absl::CHexEscape(text.substr(0, 32)); }

int SizeOfLength(int version) { return version == 1 ? 2 : 4; }

// Returns fewer bytes at the end of the file.
std::string ReadUpTo(std::istream& in, size_t size) {
  std::string bytes(size, '\0');
  in.read(bytes.data(), std::ssize(bytes));
  bytes.resize(in.gcount());
  return bytes;
}

absl::Status TruncatedHeader() { return absl::DataLossError("truncated inside its header"); }

absl::StatusOr<int> ReadVersion(std::istream& in) {
  const std::string start = ReadUpTo(in, kMagic.size() + 2);
  if (start.empty()) return Refuse("the file is empty");
  if (!kMagic.starts_with(start.substr(0, kMagic.size()))) {
    for (const auto& [prefix, description] : kOtherFormats) {
      if (start.starts_with(prefix)) return Refuse(description);
    }
    return Refuse("not a .npy file: it starts with \"", Excerpt(start), "\"");
  }
  if (start.size() < kMagic.size() + 2) return TruncatedHeader();
  const int major = static_cast<uint8_t>(start[kMagic.size()]);
  const int minor = static_cast<uint8_t>(start[kMagic.size() + 1]);
  if (major < 1 || major > 3 || minor != 0) {
    return Refuse("format version ", major, ".", minor, " is not 1.0, 2.0 or 3.0");
  }
  return major;
}

absl::StatusOr<std::string> ReadDictionary(std::istream& in, int version) {
  const std::string length = ReadUpTo(in, SizeOfLength(version));
  if (std::ssize(length) < SizeOfLength(version)) return TruncatedHeader();
  size_t size = 0;
  for (size_t i = 0; i < length.size(); ++i) {
    size |= size_t{static_cast<uint8_t>(length[i])} << (8 * i);
  }
  if (size > kMaxDictionarySize) {
    return Refuse("its header claims ", size, " bytes, above the limit of ", kMaxDictionarySize);
  }
  std::string dictionary = ReadUpTo(in, size);
  if (dictionary.size() < size) return TruncatedHeader();
  return dictionary;
}

// Parses text such as {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }, allowing any
// order, spacing and quotes, and Python 2's u'text' and 3L.
class DictionaryParser {
 public:
  explicit DictionaryParser(std::string_view text) : rest_(text) {}

  absl::StatusOr<NpyHeader> Parse() && {
    if (!Take("{")) return Expected("{");
    ABSL_RETURN_IF_ERROR(ParseItemsUntil("}", &DictionaryParser::ParseEntry));
    SkipSpace();
    if (!rest_.empty()) return Expected("the end");
    if (!dtype_) return Refuse("its header lacks 'descr'");
    if (!fortran_order_) return Refuse("its header lacks 'fortran_order'");
    if (!dims_) return Refuse("its header lacks 'shape'");
    ABSL_RETURN_IF_ERROR(ir::CheckShape(*dtype_, *dims_));
    return NpyHeader{*dtype_, *std::move(dims_), *fortran_order_, byte_order_};
  }

 private:
  absl::Status ParseItemsUntil(std::string_view close, absl::Status (DictionaryParser::*item)()) {
    while (!Take(close)) {
      ABSL_RETURN_IF_ERROR((this->*item)());
      if (!Take(",") && !rest_.starts_with(close)) return Expected(absl::StrCat(", or ", close));
    }
    return absl::OkStatus();
  }

  absl::Status ParseEntry() {
    ABSL_ASSIGN_OR_RETURN(const std::string_view key, ParseString());
    if (!Take(":")) return Expected(":");
    if (key == "descr" && !dtype_) return ParseDescr();
    if (key == "fortran_order" && !fortran_order_) {
      fortran_order_ = Take("True");
      return *fortran_order_ || Take("False") ? absl::OkStatus() : Expected("True or False");
    }
    if (key == "shape" && !dims_) {
      dims_.emplace();
      return Take("(") ? ParseItemsUntil(")", &DictionaryParser::ParseDim) : Expected("(");
    }
    return Refuse("its header has an unknown or repeated key '", Excerpt(key), "'");
  }

  absl::Status ParseDescr() {
    if (Take("[")) return Refuse("its dtype is structured; save each field as an array of its own");
    ABSL_ASSIGN_OR_RETURN(const std::string_view descr, ParseString());
    if (descr.starts_with('<')) byte_order_ = std::endian::little;
    if (descr.starts_with('>')) byte_order_ = std::endian::big;
    const std::string_view code = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
    for (const auto& [dtype, known_code] : kTypeCodes) {
      if (code == known_code) dtype_ = dtype;
    }
    if (dtype_) return absl::OkStatus();
    for (const auto& [prefix, advice] : kAdviceOnTypeCodes) {
      if (code.starts_with(prefix)) return Refuse("its dtype '", Excerpt(descr), "' is ", advice);
    }
    return Refuse("its dtype '", Excerpt(descr), "' is unknown");
  }

  absl::Status ParseDim() {
    const std::string_view digits = rest_.substr(0, rest_.find_first_not_of("0123456789"));
    if (!absl::SimpleAtoi(digits, &dims_->emplace_back())) return Expected("a dim in [0, 2^63)");
    rest_.remove_prefix(digits.size());
    absl::ConsumePrefix(&rest_, "L");
    return absl::OkStatus();
  }

  absl::StatusOr<std::string_view> ParseString() {
    Take("u");
    const bool quoted = rest_.starts_with('\'') || rest_.starts_with('"');
    const size_t end = quoted ? rest_.find(rest_[0], 1) : std::string_view::npos;
    if (end == std::string_view::npos) return Expected("a string");
    const std::string_view text = rest_.substr(1, end - 1);
    rest_.remove_prefix(end + 1);
    return text;
  }

  void SkipSpace() { rest_ = absl::StripLeadingAsciiWhitespace(rest_); }

  // Skips white space, and then `token` if it comes next.
  bool Take(std::string_view token) {
    SkipSpace();
    return absl::ConsumePrefix(&rest_, token);
  }

  absl::Status Expected(std::string_view what) const {
    return Refuse("its header is malformed: expected ", what, " at \"", Excerpt(rest_), "\"");
  }

  std::string_view rest_;
  std::optional<DType> dtype_;
  std::optional<bool> fortran_order_;
  std::optional<Dims> dims_;
  std::endian byte_order_ = std::endian::native;
};

absl::StatusOr<std::string> FormatDescr(DType dtype, std::endian byte_order) {
  const char* order = SizeOf(dtype) == 1 ? "|" : byte_order == std::endian::big ? ">" : "<";
  for (const auto& [known_dtype, code] : kTypeCodes) {
    if (dtype == known_dtype) return absl::StrCat(order, code);
  }
  return Refuse("NumPy has no ", dtype,
                dtype == DType::kBF16 ? "; pass {.bf16_as_f32 = true} to widen it exactly"
                                      : "; use a safetensors file");
}

}  // namespace

absl::StatusOr<NpyHeader> ReadNpyHeader(std::istream& in) {
  ABSL_ASSIGN_OR_RETURN(const int version, ReadVersion(in));
  ABSL_ASSIGN_OR_RETURN(const std::string dictionary, ReadDictionary(in, version));
  return DictionaryParser(dictionary).Parse();
}

absl::StatusOr<std::string> FormatNpyHeader(const NpyHeader& header, int version) {
  if (version < 1 || version > 3) return Refuse("format version ", version, " is not 1, 2 or 3");
  ABSL_ASSIGN_OR_RETURN(const std::string descr, FormatDescr(header.dtype, header.byte_order));
  const std::string dictionary = absl::StrCat(
      "{'descr': '", descr, "', 'fortran_order': ", header.fortran_order ? "True" : "False",
      ", 'shape': (", absl::StrJoin(header.dims, ", "), header.dims.size() == 1 ? "," : "", "), }");

  std::string bytes(kMagic);
  bytes += {static_cast<char>(version), '\0'};
  const int64_t start = std::ssize(bytes) + SizeOfLength(version);
  const int64_t end = ir::RoundUp(start + std::ssize(dictionary) + 1, kAlignment);
  for (int i = 0; i < SizeOfLength(version); ++i) {
    bytes += static_cast<char>((end - start) >> (8 * i));
  }
  bytes += dictionary;
  bytes.resize(end - 1, ' ');
  return bytes + '\n';
}

}  // namespace fusegraph::io
